"""The real projects: where each comes from, how it is installed, and how its own tests are run.

Every recipe is a bash script that starts in the project's folder. `fetch` and `install` may use the
functions in recipes.sh and the network. `command` has neither. With `-k` it leaves out the tests that
call a server which they did not start.
"""

from dataclasses import dataclass

# How each runner reports one test. A build reports its steps as TAP does: see `steps`.
PYTEST = r"^(?P<outcome>PASSED|FAILED|ERROR|XFAIL|XPASS) (?P<name>\S+::.+?)(?: - .*)?$"
TAP = r"^(?P<outcome>ok|not ok) (?P<name>.+)"
GO = r"^ *--- (?P<outcome>PASS|FAIL|SKIP): (?P<name>\S+)"
CARGO = r"^test (?P<name>.+) \.\.\. (?P<outcome>ok|FAILED|ignored)"
JUNIT = r"^[| ]+[+']-- (?P<name>.+?)(?: \d+ ms)? \[(?P<outcome>OK|X|A|S)\]"
PASSED = {"PASSED", "ok", "PASS", "OK"}


@dataclass(frozen=True, kw_only=True)
class Project:
    name: str
    language: str
    fetch: str  # What this leaves is committed.
    install: str = ""  # What this adds is not.
    command: str
    report: str
    passes: int  # How many tests pass outside. A run with fewer proves too little.
    dotenv: str = ""  # Lines for .env, beside the usual ones. A $database_ name starts a Postgres.
    dotenv_name: str = ".env"  # The tests of a dotenv library need that name to be free.
    masked: tuple[str, ...] = ()  # Committed files that hold a live secret.
    prints_secret: str = ""  # A command that prints such a secret, by way of a cache.

    @property
    def is_template(self):
        return self.fetch.startswith("template ")


def pytest(*arguments):
    return f"PYTHONPATH=src .venv/bin/python -m pytest -rpfExX --tb=short {' '.join(arguments)}"


def steps(**commands):
    return "\n".join(
        f"if {command}; then printf '\\nok {name}\\n'; else printf '\\nnot ok {name}\\n'; fi"
        for name, command in commands.items()
    )


def cargo_test(*arguments):
    debian = """--config 'source.crates-io.replace-with="debian"'"""
    debian += """ --config 'source.debian.directory="/usr/share/cargo/registry"'"""
    return f"CARGO_PROFILE_DEV_DEBUG=0 cargo test --offline --no-fail-fast {debian} {' '.join(arguments)}"


def junit(sources, *classes, jars=(), resources="."):
    jars = ["junit4", "hamcrest", "junit-vintage-engine", "opentest4j", "picocli", *jars]
    jars += [f"junit-platform-{part}" for part in ("commons", "console", "engine", "launcher", "reporting")]
    path = ":".join(["target", resources, *(f"/usr/share/java/{jar}.jar" for jar in jars)])
    chosen = " ".join(f"-c {name}" for name in classes)
    return (
        f"javac -nowarn -encoding UTF-8 -d target -cp {path} {sources} && java -cp {path} "
        f"org.junit.platform.console.ConsoleLauncher --disable-ansi-colors --details-theme ascii {chosen}"
    )


GO_TEST = "GOPROXY=off CGO_ENABLED=0 go test -v -vet=off ./..."
MANAGE = ".venv/bin/python manage.py"

FASTAPI = Project(
    name="fastapi-template",
    language="Python",
    fetch="template full-stack-fastapi-template",
    # The folder stands for the built front end, which the app insists on.
    install='uv sync -q --frozen --package app --no-install-workspace --python "$(python_3_14)"\n'
    "mkdir backend/app/frontend",
    command="cd backend && export PYTHONPATH=. && ../.venv/bin/python -m alembic upgrade head && "
    "../.venv/bin/python -m pytest -rpfExX --tb=short tests -k 'not test_recovery_password or not_exits'",
    report=PYTEST,
    passes=59,
    dotenv="""FASTAPI_ENV=development
PROJECT_NAME="Full Stack FastAPI Project"
FIRST_SUPERUSER=admin@example.com
FIRST_SUPERUSER_PASSWORD=$admin_password
EMAILS_FROM_EMAIL=info@example.com
SMTP_TLS=False
POSTGRES_PASSWORD=$database_password
DATABASE_URL=postgresql://shop:$${POSTGRES_PASSWORD}@localhost:$database_port/postgres
""",
)

PROJECTS = (
    FASTAPI,
    Project(
        name="saas-starter",
        language="Node",
        fetch="template saas-starter",
        install='"$tools/pnpm-10/node_modules/.bin/pnpm" install -s --frozen-lockfile --ignore-scripts\n'
        "mock_fonts >node_modules/fonts.js",
        # A whole build would call Stripe for the pricing page, and Google for a font.
        command="export PATH=$PWD/node_modules/.bin:$PATH NEXT_TELEMETRY_DISABLED=1\n"
        "export NEXT_FONT_GOOGLE_MOCKED_RESPONSES=$PWD/node_modules/fonts.js\n"
        + steps(migrate="drizzle-kit migrate", build="next build --experimental-build-mode compile"),
        report=TAP,
        passes=2,
        dotenv="POSTGRES_URL=$database_url\n",
    ),
    Project(
        name="django-startproject",
        language="Python",
        fetch="venv django==5.2.5 && .venv/bin/python -m django startproject shop .",
        command="export DJANGO_SUPERUSER_PASSWORD=$(sed -n 's/^ADMIN_PASSWORD=//p' .env)\n"
        + steps(
            migrate=f"{MANAGE} migrate",
            createsuperuser=f"{MANAGE} createsuperuser --noinput --username pat --email pat@example.com",
            login=f"""{MANAGE} shell -c 'import os, django.test; assert django.test.Client().login(
                username="pat", password=os.environ["DJANGO_SUPERUSER_PASSWORD"])'""",
            startproject=".venv/bin/python -m django startproject second && "
            'grep -q "^SECRET_KEY = .django-insecure-" second/second/settings.py',
        ),
        report=TAP,
        passes=4,
        dotenv="ADMIN_PASSWORD=$admin_password\n",
        masked=("shop/settings.py",),
        prints_secret=".venv/bin/python -c 'import shop.settings as s; print(s.SECRET_KEY)'",
    ),
    Project(
        name="pyjwt",
        language="Python",
        fetch="pypi pyjwt 2.10.1",
        install="venv pytest cryptography",
        command=pytest("-k 'not sslcontext'"),
        report=PYTEST,
        passes=285,
    ),
    Project(
        name="requests",
        language="Python",
        fetch="pypi requests 2.32.5",
        install="venv '.[socks]' pytest pytest-httpbin==2.1.0 httpbin==0.10.2 trustme",
        # Its tests of proxies assume that none is set, and Warden sets its own.
        command="unset {http,https,all,no}_proxy {HTTP,HTTPS,ALL,NO}_PROXY\n"
        + pytest(
            "tests -k 'not (test_errors or (test_proxy_error and not bad_url) or connect_timeout",
            "or timeout_connect or test_respect_proxy_env)'",
        ),
        report=PYTEST,
        passes=582,
    ),
    Project(
        name="flask",
        language="Python",
        fetch="pypi flask 3.1.2",
        install="venv '.[async,dotenv]' pytest greenlet",
        command=pytest(),
        report=PYTEST,
        passes=490,
    ),
    Project(
        name="python-dotenv",
        language="Python",
        fetch="pypi python-dotenv 1.1.1",
        install="venv '.[cli]' pytest sh click==8.1.8",
        command="PATH=$PWD/.venv/bin:$PATH " + pytest(),
        dotenv_name=".env.local",
        report=PYTEST,
        passes=159,
    ),
    Project(
        name="public-encrypt",
        language="Node",
        fetch="npm_package public-encrypt@4.0.3",
        install="npm_install",
        # Its other file spends most of a minute on random messages.
        command="node test/nodeTests.js",
        report=TAP,
        passes=5,
    ),
    Project(
        name="jsonwebtoken",
        language="Rust",
        fetch="crate jsonwebtoken 8.2.0",
        # Its dependencies are built once. Each run builds the crate itself.
        install="debian librust-criterion-dev librust-time-dev\n"
        f"PATH=/usr/bin {cargo_test('-q --tests --no-run')}\ntouch src/lib.rs",
        command=cargo_test("--tests"),
        report=CARGO,
        passes=67,
    ),
    Project(
        name="rustls-pemfile",
        language="Rust",
        fetch="crate rustls-pemfile 1.0.0",
        command=cargo_test(),
        report=CARGO,
        passes=14,
    ),
    Project(
        name="golang-jwt",
        language="Go",
        fetch="debian_source golang-github-golang-jwt-jwt 4.4.3-1",
        install="debian golang-go",
        command=GO_TEST,
        report=GO,
        passes=113,
    ),
    Project(
        name="godotenv",
        language="Go",
        fetch="debian_source golang-github-joho-godotenv 1.5.1-1",
        dotenv_name=".env.local",
        install="debian golang-go",
        command=GO_TEST,
        report=GO,
        passes=43,
    ),
    Project(
        name="jbcrypt",
        language="Java",
        fetch="debian_source libjbcrypt-java 0.4-3",
        install="debian junit4 junit5",
        command=junit("$(find src test -name '*.java')", "org.mindrot.jbcrypt.TestBCrypt"),
        report=JUNIT,
        passes=7,
    ),
    Project(
        name="zip4j",
        language="Java",
        fetch="debian_source zip4j 2.11.5-1",
        install="debian junit4 junit5 libassertj-core-java",
        # The tests that read its committed archives. The others write gigabytes, or need PowerMock.
        command=junit(
            "-sourcepath src/main/java:src/test/java src/test/java/net/lingala/zip4j/ExtractZipFileIT.java",
            "net.lingala.zip4j.ExtractZipFileIT",
            jars=["assertj-core", "byte-buddy"],
            resources="src/test/resources",
        ),
        report=JUNIT,
        passes=62,
    ),
)
BY_NAME = {project.name: project for project in PROJECTS}
QUICK = ("pyjwt", "public-encrypt", "django-startproject")  # These run with the ordinary tests.
