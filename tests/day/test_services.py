"""Local services that a project names: real Postgres, a dev server's own port, and Docker."""

import contextlib
import socket

import pytest

from tests.day.forge import free_port
from tests.day.person import Person
from tests.day.postgres import PASSWORD, PROGRAMS, Postgres
from tests.proxy.servers import SECRET, Server
from tests.user import WARDEN, User
from warden.brokers import service_ports

PSQL = f"{PROGRAMS}/psql -XAtwq"
QUERY = "select 6 * 7, ssl from pg_stat_ssl where pid = pg_backend_pid()"
TESTS = f"set -a; . ./.env; {PSQL} $DATABASE_URL -c '{QUERY}'"
SPLIT = f". ./.env; PGPASSWORD=$DB_PASSWORD {PSQL} -h $DB_HOST -p $DB_PORT -U $DB_USER $DB_NAME -c '{QUERY}'"
BIND = """python3 -c 'import socket; socket.create_server(("127.0.0.1", %d)); print("bound")'"""


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    with contextlib.ExitStack() as stack:
        yield Postgres(User(tmp_path_factory.mktemp("database")), stack)


def test_the_first_try_passes_after_one_question_and_the_next_run_asks_nothing(user, database):
    real = f"DATABASE_URL={database.url}\nHOOK_SECRET={SECRET}\n"
    user.write(".env", real)
    refused = user.inside(f"cat .env; {TESTS}")
    assert refused.returncode and PASSWORD not in refused.stdout
    assert f"warden trust --allow 'connect localhost:{database.port} with its password" in refused.stderr

    with Person(user) as person:
        first = user.inside(f"old=$(cat .env); {TESTS}; cat .env; printf '%s\\nA=1\\n' \"$old\" > .env")
        second = user.inside(f"{TESTS}; cat .env")
    assert person.asked == [f"bash wants to connect to localhost:{database.port}, and to see its password"]
    assert ".env#DATABASE_URL" in person.questions[0]["reason"]
    assert first.stdout.startswith(f"42|f\nDATABASE_URL={database.url}\n"), first.stderr
    assert second.stdout.startswith(f"42|t\nDATABASE_URL={database.url}\n"), second.stderr
    assert SECRET not in first.stdout + second.stdout and user.read(".env") == real + "A=1\n"

    user.write(".env", real.replace(PASSWORD, "production-Xk29dLq0"))
    assert "production" not in user.inside("cat .env").stdout


@pytest.mark.parametrize("method", ["scram-sha-256", "md5"])
def test_the_bridge_logs_in_with_the_placeholder_alone(user, database, method):
    role = f"by_{method[:3]}"
    database.query(
        f"set password_encryption = '{method}'", f"create role {role} login password 'pä ss/8Hq2xZ'"
    )
    rules = database.folder / "pg_hba.conf"
    rules.write_text(rules.read_text().replace("scram-sha-256", "md5"))
    database.query("select pg_reload_conf()")
    url = f"postgres://{role}:p%C3%A4%20ss%2F8Hq2xZ@127.0.0.1:{database.port}/postgres"
    user.write(".env", f"DATABASE_URL={url}\n")
    wrong = f"{PSQL} postgres://{role}:wrong@localhost:{database.port}/postgres -c 'select 1'"
    with Person(user):
        result = user.inside(f"{TESTS}; {wrong}")
        exported = user.inside(f"{PSQL} $DATABASE_URL -c 'select 42'", env={"DATABASE_URL": url})
    assert result.stdout == "42|f\n" and "password authentication failed" in result.stderr, result.stderr
    assert exported.stdout == "42\n", exported.stderr


def test_a_password_by_itself_is_shown_only_if_the_local_server_takes_it(user, database):
    settings = "DB_HOST=%s\nDB_PORT=%d\nDB_USER=shop\nDB_NAME=postgres\nDB_PASSWORD=%s\n"
    user.write(".env", settings % ("db.example.com", 5432, SECRET))
    user.write("compose.yaml", f'services:\n  db:\n    ports:\n      - "{database.port}:5432"\n')
    user.inside(f"sed -i 's/^DB_HOST.*/DB_HOST=localhost/; s/^DB_PORT.*/DB_PORT={database.port}/' .env")
    assert user.read(".env") == settings % ("localhost", database.port, SECRET)
    with Person(user):
        result = user.inside(f"{SPLIT}; cat .env")
        assert SECRET not in result.stdout and "does not take that password" in result.stderr
        assert SECRET not in user.inside("cat .env").stdout
        user.write(".env", settings % ("localhost", database.port, PASSWORD))
        result = user.inside(f"{SPLIT}; cat .env")
    assert result.stdout.startswith("42|f\n") and PASSWORD in result.stdout, result.stderr


def test_a_url_that_refers_to_its_password_names_the_user(user, database):
    url = database.url.replace(PASSWORD, "${POSTGRES_PASSWORD}")
    user.write(".env", f"POSTGRES_PASSWORD={PASSWORD}\nDATABASE_URL={url}\n")
    with Person(user):
        result = user.inside(TESTS)
    assert result.stdout == "42|f\n", result.stderr


def test_the_program_cannot_pass_another_secret_off_as_the_local_password(user, database):
    user.write(".env", f"HOOK_SECRET={SECRET}\n")
    url = f"postgres://shop:\\1@localhost:{database.port}/postgres"
    user.inside(f"sed -i 's|=\\(.*\\)|={url}|' .env; . ./.env; echo DATABASE_URL=$HOOK_SECRET >> .env")
    with Person(user):
        result = user.inside(f"{PSQL} -h localhost -p {database.port} -c 'select 1'; cat .env")
    assert "HOOK_SECRET" in result.stdout and SECRET not in result.stdout


def test_a_dev_server_keeps_its_port_and_an_unnamed_port_is_not_offered(user):
    free = free_port()
    with Server() as own, Server() as named, Server() as unnamed:
        user.write(".env", f"PORT={own.port}\nAPI=http://localhost:{free}\nSEARCH={named.url}\n")
        script = f"{BIND % own.port}; {BIND % free}; curl -s {unnamed.url}; curl -s {named.url}"
        with Person(user, "no") as person:
            result = user.inside(f"{script}; {BIND % named.port}")
        assert result.stdout == "bound\n" * 3 and not named.seen, result.stderr
        assert person.asked == [f"bash wants to connect to localhost:{named.port}"]
        with Person(user, "run"):
            assert user.inside(script).stdout == "bound\nbound\nok" and not unnamed.seen


def test_a_service_that_is_started_outside_later_is_offered_too(user):
    port = free_port()
    user.write("docker-compose.yml", f"services:\n  cache:\n    ports: ['127.0.0.1:{port}:6379']\n")
    script = (
        f"docker compose up; echo tried; until exec 3</dev/tcp/127.0.0.1/{port}; do sleep 0.2; done; cat <&3"
    )
    with Person(user) as person, user.start(WARDEN, "--", "bash", "-c", script) as session:
        assert session.stdout.readline() == "tried\n"
        with socket.create_server(("127.0.0.1", port)) as service:
            service.settimeout(60)
            with service.accept()[0] as connection:
                connection.sendall(b"hello")
        output, errors = session.communicate(timeout=60)
    assert output == "hello" and len(person.asked) == 1
    assert "never passed in" in errors and "docker compose up -d" in errors and "--allow-host" in errors


def test_dockers_socket_stays_outside_even_when_it_is_granted(user):
    reach = """python3 -c 'import socket; socket.socket(1).connect("../run/docker.sock"); print("in")'"""
    user.path("~/run").mkdir()
    with socket.socket(socket.AF_UNIX) as daemon, contextlib.chdir(user.path("~/run")):
        daemon.bind("docker.sock")
        daemon.listen()
        result = user.inside(f"{reach}; docker ps", "--write", str(user.path("~/run")))
        assert (result.stdout, result.returncode) == ("", 125)
        assert "never passed in" in result.stderr
        assert user.outside(reach).stdout == "in\n"


@pytest.mark.parametrize(
    ("line", "found"),
    [
        ("A=postgres://u:p@ss@localhost/db", [5432]),
        ("\ufeffexport A='jdbc:postgresql://127.0.0.1:5433/db'\r", [5433]),
        ('A="REDIS://:pw@[::1]:6380/0" # cache', [6380]),
        ("A=localhost:9092", [9092]),
        ("A=mysql://localhost:3307@db.example.com/x", []),
        ("A=http://localhost.example.com:8080", []),
        ("A=http://localhost:80\nB=http://localhost:99999\nC=localhost", []),
        ("# A=redis://localhost", []),
        ("DB_PORT=5432\nDB_HOST=db", []),
        ("PGPORT=5544\nIMPORT=5000\nX_PORT=５５４４", [5544]),  # noqa: RUF001
    ],
)
def test_the_ports_of_a_dotenv_file(line, found):
    assert [mention.port for mention in service_ports.in_dotenv(line.encode() + b"\n")] == found


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ('- "5432:5432"\r\n- 127.0.0.1:6380:6379 # cache', [5432, 6380]),
        ("ports: [9000:9000, '9001:9001']", [9000, 9001]),
        ('- "${DB_PORT:-5433}:5432"', [5433]),
        ('- target: 5432\n  published: "5434"', [5434]),
        ("# - 5432:5432\n- 5353:53/udp\n- 10.0.0.1:8080:80\n- 5432\nuser: 1000:1000", []),
    ],
)
def test_the_ports_of_a_compose_file(text, found):
    assert [mention.port for mention in service_ports.in_compose(text.encode())] == found


def test_a_staged_session_reaches_the_database_too(user, database):
    user.write(".env", f"DATABASE_URL={database.url}\n")
    with Person(user) as person:
        outputs = [user.warden("agent", "--", "bash", "-c", TESTS).stdout for _ in range(2)]
    assert outputs == ["42|f\n", "42|t\n"] and len(person.asked) == 1
