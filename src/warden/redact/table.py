"""The credential files of ordinary tools.

A path matches at any depth and in any letter case, so that a dotfiles repository is covered too. A leading
`~/` says that the tool keeps the file in the home folder, where it is read before a session starts. A name
holds at most one `*`; `**` as the last part stands for all that a folder holds. The first match wins.
"""

from collections.abc import Iterator

from warden import profiles
from warden.redact.model import Rule

KEY_STORE = "key store"

SERVERS = tuple(f"/**/{key}" for key in ("mcpServers", "mcp_servers", "mcp", "servers", "context_servers"))
SERVER_SETTINGS = (*SERVERS, "/env")
# Beside attributes with a secret's name: outputs, and the attributes in which providers keep free content.
CONTENT = ("result", "value", "data", "content", "sensitive_content", "user_data", "kube_*config_raw")
STATE = ("/outputs/*/value", *(f"/resources/*/instances/*/attributes/{name}" for name in CONTENT))


def _agent_rows() -> Iterator[tuple[Rule, str]]:
    """The rows for agents' settings and logins, which the profiles list."""
    for tool in profiles.footprints():
        for file in tool.secret_files:
            within = (*SERVERS, *file.sections) if file.sections else ()
            yield Rule(file.why, file.format, within=within, absent=file.absent), " ".join(file.paths)
    for agent in profiles.agents():
        for path in (login.rstrip("*") for login in agent.login):
            format = path.rpartition(".")[2]
            if format in ("json", "toml", "yaml"):
                yield Rule("agent login", format, fields=("/*/access", "/*/refresh")), path
            else:
                yield Rule("agent login", "bare", "all"), path


# Each row is a rule, then the paths that it is for.
TABLE: tuple[tuple[Rule, str], ...] = (
    (
        Rule("shell history", absent=True),
        """.bash_history .zsh_history .zhistory .sh_history fish_history .psql_history .mysql_history
        .sqlite_history .python_history .node_repl_history .irb_history .rediscli_history .dbshell""",
    ),
    (
        Rule(KEY_STORE, absent=True),
        """*.p12 *.pfx *.jks *.keystore *.kdbx *.ppk *.keychain-db *.keyring .gnupg/private-keys-v1.d/**
        .gnupg/secring.gpg .mylogin.cnf""",
    ),
    (
        Rule("cloud token store", absent=True),
        "gcloud/credentials.db gcloud/access_tokens.db .azure/msal_token_cache.bin",
    ),
    (
        Rule("shell start-up file", "shell"),
        """~/.bashrc ~/.bash_profile ~/.bash_login ~/.bash_aliases ~/.profile ~/.zshrc ~/.zshenv ~/.zprofile
        ~/.zlogin ~/.kshrc ~/.cshrc ~/.tcshrc ~/.config/fish/config.fish ~/.config/fish/conf.d/*.fish""",
    ),
    (Rule("direnv file", "shell"), "~/.envrc .envrc.*"),
    (Rule("AWS credentials", "ini"), "~/.aws/credentials ~/.aws/config ~/.s3cfg ~/.boto"),
    (
        Rule("AWS token cache", "json"),
        "~/.aws/sso/cache/*.json ~/.aws/cli/cache/*.json ~/.aws/login/cache/*.json",
    ),
    (
        Rule("Google Cloud credentials", "json"),
        """~/.config/gcloud/application_default_credentials.json
        ~/.config/gcloud/legacy_credentials/*/*.json
        ~/.config/configstore/firebase-tools.json service-account*.json service_account*.json
        serviceaccount*.json *-service-account.json client_secret*.json""",
    ),
    (
        Rule("Azure credentials", "json"),
        "~/.azure/msal_token_cache.json ~/.azure/service_principal_entries.json ~/.azure/accesstokens.json",
    ),
    (Rule("Kubernetes credentials", "yaml"), "~/.kube/config kubeconfig *.kubeconfig kubeconfig.yaml"),
    (Rule("Kubernetes token cache", "json"), ".kube/cache/oidc-login/**"),
    (
        Rule("container registry login", "json"),
        "~/.docker/config.json ~/.config/containers/auth.json ~/.config/helm/registry/config.json .dockercfg",
    ),
    (Rule("netrc password", "netrc", "all"), "~/.netrc ~/_netrc"),
    (Rule("git credentials", "text"), "~/.git-credentials ~/.config/git/credentials"),
    (
        Rule("git settings", "ini"),
        """~/.gitconfig* ~/.config/git/config* .git/config .git/modules/*/config
        .git/modules/*/*/config config.worktree etc/gitconfig""",
    ),
    (Rule("git host login", "yaml"), "~/.config/gh/hosts.yml ~/.config/glab-cli/config.yml ~/.config/hub"),
    (Rule("npm login", "ini"), "~/.npmrc etc/npmrc ~/.config/pnpm/rc ~/.config/pnpm/auth.ini"),
    (Rule("npm login", "yaml"), "~/.config/pnpm/config.yaml"),
    (Rule("Yarn login", "yarnrc"), "~/.yarnrc"),
    (Rule("Yarn login", "yaml"), "~/.yarnrc.yml"),
    (Rule("Bun login", "toml"), "~/.bunfig.toml"),
    (Rule("Python index login", "ini"), "~/.pypirc ~/.config/pip/pip.conf ~/.pip/pip.conf pip.conf pip.ini"),
    (Rule("Python index login", "text"), "~/.condarc"),
    (Rule("Python index login", "toml", fields=("/pypi-token",)), "~/.config/pypoetry/auth.toml"),
    (Rule("Python index login", "toml"), "~/.config/uv/uv.toml"),
    (Rule("Python index login", "toml"), "~/.local/share/uv/credentials/credentials.toml"),
    (Rule("Go proxy login", "ini"), "~/.config/go/env"),
    (
        Rule("mise variable", "toml", within=("/env",)),
        "~/.config/mise/config.toml",
    ),
    (Rule("Cargo login", "toml"), "~/.cargo/credentials.toml ~/.cargo/credentials ~/.cargo/config.toml"),
    (Rule("RubyGems login", "yaml", "all"), "~/.gem/credentials ~/.local/share/gem/credentials"),
    (
        Rule(
            "Bundler login",
            "yaml",
            fields=("/BUNDLE_*__COM", "/BUNDLE_*__IO", "/BUNDLE_*__ORG", "/BUNDLE_*__NET", "/BUNDLE_*__DEV"),
        ),
        "~/.bundle/config",
    ),
    (Rule("Maven login", "xml"), "~/.m2/settings.xml etc/maven/settings.xml"),
    (Rule("NuGet login", "xml", fields=("/**/apikeys",)), "~/.nuget/NuGet/NuGet.Config nuget.config"),
    (Rule("Gradle login", "ini"), "~/.gradle/gradle.properties"),
    (
        Rule("Composer login", "json", fields=("/*-oauth", "/gitlab-token", "/bearer")),
        "~/.composer/auth.json ~/.config/composer/auth.json",
    ),
    (Rule("PostgreSQL password", "pgpass", "all"), "~/.pgpass pgpass.conf"),
    (Rule("database login", "ini"), "~/.my.cnf ~/.pg_service.conf"),
    (
        Rule("Terraform login", "json"),
        "~/.terraform.d/credentials.tfrc.json ~/.pulumi/credentials.json",
    ),
    (Rule("Terraform variable", "code"), "~/.terraformrc terraform.rc"),
    (Rule("Terraform state", "json", fields=STATE), "*.tfstate terraform.tfstate.*"),
    (
        Rule("token file", "bare", "all"),
        """~/.vault-token ~/.cache/huggingface/token ~/.huggingface/token ~/.config/sops/age/keys.txt
        config/master.key config/credentials/*.key""",
    ),
    (
        Rule("tool login", "ini"),
        """~/.config/rclone/rclone.conf rclone.conf ~/.databrickscfg ~/.sentryclirc
        ~/.cache/huggingface/stored_tokens""",
    ),
    (Rule("tool login", "yaml"), "~/.fly/config.yml ~/.config/doctl/config.yaml ~/.dbt/profiles.yml"),
    (
        Rule("tool login", "toml"),
        """~/.config/stripe/config.toml ~/.wrangler/config/default.toml
        ~/.config/.wrangler/config/default.toml""",
    ),
    (
        Rule("tool login", "json"),
        """~/.local/share/com.vercel.cli/auth.json ~/.vercel/auth.json ~/.config/netlify/config.json
        ~/.netlify/config.json ~/.kaggle/kaggle.json""",
    ),
    *_agent_rows(),
    (Rule("MCP settings", "json", within=SERVER_SETTINGS), ".mcp.json mcp.json mcp_config.json"),
    (Rule("Streamlit secrets", "toml", "all"), "~/.streamlit/secrets.toml"),
)

# Android's debug key has a published password, and every build needs it.
NOT_SECRET = frozenset({"debug.keystore"})
DOTENV_NAMES = frozenset({".env", ".dev.vars", ".flaskenv", ".secrets"})
DOTENV_PREFIXES = (".env.", ".env-", ".env_", ".dev.vars.")
TEMPLATE_WORDS = frozenset({"example", "examples", "sample", "template", "tmpl", "tpl", "dist", "schema"})
# The format of a file such as `.env.json`, whose name is a dotenv file's but for its ending.
DOTENV_ENDINGS = {
    "json": "json",
    "yaml": "yaml",
    "yml": "yaml",
    "toml": "toml",
    "swp": "swap",
    "swo": "swap",
    "swx": "swap",
    **dict.fromkeys(("js", "cjs", "mjs", "ts", "py", "php", "rb", "go", "md"), "code"),
}


def home_globs() -> list[str]:
    """The files of the home folder that hold secrets, relative to it."""
    listed = [path[2:] for _, paths in TABLE for path in paths.split() if path.startswith("~/")]
    return [*listed, ".env", ".env.*", ".ssh/*"]
