"""A developer's working copy of a real project, with a .env of made-up secrets and perhaps a Postgres."""

import base64
import hashlib
import shutil
import string
import subprocess

from tests.day.postgres import PASSWORD, Postgres
from tests.projects.prepare import PREPARED


def _made_up(seed, length):
    text = base64.b64encode(hashlib.shake_128(seed.encode()).digest(length * 2)).decode()
    return "".join(filter(str.isalnum, text))[:length]


SECRETS = {
    "secret_key": hashlib.sha256(b"secret_key").hexdigest(),
    "auth_secret": base64.b64encode(hashlib.sha256(b"auth_secret").digest()).decode(),
    "stripe_key": "sk_" + "live_51" + _made_up("stripe_key", 97),
    "webhook_secret": "whsec_" + _made_up("webhook_secret", 32),
    "github_token": "ghp_" + _made_up("github_token", 36),
    "aws_secret": _made_up("aws_secret", 40),
    "redis_password": _made_up("redis_password", 20),
    "admin_password": "Maple-" + "orbit-4417",
    "database_password": PASSWORD,
}
USUAL = """# Local settings. Do not commit.
LOG_LEVEL=info
BASE_URL=http://localhost:3000
SECRET_KEY=$secret_key
AUTH_SECRET="$auth_secret"
STRIPE_SECRET_KEY=$stripe_key
STRIPE_WEBHOOK_SECRET=$webhook_secret
GITHUB_TOKEN=$github_token
AWS_REGION=eu-west-1
AWS_SECRET_ACCESS_KEY=$aws_secret
REDIS_URL=rediss://default:$redis_password@cache.example.com:6380/0
"""


def check_out(project, user, stack):
    """Makes the project the user's. Gives the names of the secrets in its .env."""
    shutil.rmtree(user.project)
    subprocess.run(["cp", "-a", PREPARED / project.name, user.project], check=True)
    if (python := user.path(".venv/bin/python")).exists():
        user.env["PATH"] += f":{python.resolve().parent}"  # Warden finds toolchains there, and in the home.
    values = dict(SECRETS)
    if "$database_" in project.dotenv:
        database = Postgres(user, stack)
        values |= {"database_url": database.url, "database_port": database.port}
    dotenv = string.Template(USUAL + project.dotenv).substitute(values)
    user.write(project.dotenv_name, dotenv)
    user.git("status")  # Brings the copied index up to date.
    return secrets_in(dotenv)


def secrets_in(text):
    return {name for name, value in SECRETS.items() if value in text}
