"""Whether a path in a command is harmless: inside the project, and neither a credential nor a setting."""

import fnmatch
import posixpath
import re

from warden.base.folders import within
from warden.policy import gitfiles, projectfiles
from warden.policy.shell.words import Word

_LONGEST_PATH = 4096
_NOT_FILES = r"/dev/(?:null|zero|u?random|std(?:in|out|err)|fd/\d)"
_CREDENTIALS = r"""(?xi)(?:.*/)?(?:
    (?!.*\.(?:example|sample|template|dist|pub)$)
    (?:\.env(?:[._~-][^/]*|rc)?|[^/]*\.env|id_(?:rsa|dsa|ecdsa|ed25519)[^/]*)
  | [^/]*\.(?:pem|key|p12|pfx|jks|keystore|ppk|kdbx|tfvars|tfstate)
  | \.?(?:credentials|secrets?)\.(?:json|ya?ml|toml|ini)
  | credentials|service[-_]?account[^/]*\.json|\.?secrets/.*|\.git/config|kubeconfig|\.dev\.vars
  | \.(?:netrc|npmrc|pypirc|pgpass|git-credentials|htpasswd)|\.(?:ssh|aws|gnupg|kube)(?:/.*)?)"""
_USUAL_CREDENTIALS = (".env", ".env.local", ".env.production", ".envrc", ".netrc", ".npmrc", ".ssh", "id_rsa")


def resolve(word: Word, folders: frozenset[str], home: str) -> list[str] | None:
    """Every path that the word may name from one of `folders`. None if only running the line would tell."""
    texts = word.paths if word.dynamic else (word.text,)
    if texts is None or any(re.match(r"~[^/]", text) for text in texts):
        return None
    if word.glob and any(re.search(r"(?:^|/)\.[*?[][^/]*/", text) for text in texts):
        return None  # Older shells let `.*` match `..`.
    texts = tuple(home + text[1:] if text.startswith("~") else text for text in texts)
    paths = {posixpath.normpath(posixpath.join(folder, text)) for text in texts for folder in folders}
    return sorted(path for path in paths if not re.fullmatch(_NOT_FILES, path))


def objection(path: str, project: str, *, glob: bool, content: bool, writing: bool) -> str:
    """Why touching `path` is sensitive, or nothing."""
    if not within(path, project) or len(path) > _LONGEST_PATH:
        return "touches a path outside the project"
    relative = path[len(project) + 1 :]
    name = posixpath.basename(relative)
    matches = glob and name[:1] not in "*?" and fnmatch.filter(_USUAL_CREDENTIALS, name[:200])
    if content and (matches or re.fullmatch(_CREDENTIALS, relative.rstrip("*") if glob else relative)):
        return "touches a credential file"
    protected = writing and (projectfiles.kind_of(relative) or projectfiles.kind_below(relative))
    if protected or (writing and gitfiles.in_git_folder(f"/{relative}", ())):
        return "changes what git, an agent or an editor runs"
    return ""
