"""All that a session knows before anything runs: the project, the policies and the secrets."""

import os

from warden import git, profiles
from warden.base import folders, loading, runtime_folder
from warden.base.errors import WardenError
from warden.brokers.credentials import bound_fields
from warden.brokers.network import Network
from warden.config import registries
from warden.config.project import current_folder, find_project
from warden.consent import trust_offer
from warden.plan.home import Home
from warden.plan.options import Options
from warden.policy.action import Context
from warden.redact.model import Declared
from warden.redact.redactor import Redactor
from warden.sandbox import environment
from warden.secrets import preload
from warden.secrets.key import placeholder_key
from warden.secrets.vault import Vault
from warden.workspace import repositories


class _Fixed:
    """A filter that shows given bytes."""

    def __init__(self, shown: dict[str, bytes]) -> None:
        self._shown = shown

    def claims(self, path: str) -> bool:
        return path in self._shown

    def show(self, path: str, data: bytes) -> bytes:
        return self._shown[path]


class Setting:
    def __init__(self, options: Options) -> None:
        self.options = options
        self.home = folders.home()
        self.cwd = os.path.realpath(options.cwd or current_folder())
        self.profile = _profile(options)
        project = os.path.realpath(options.project) if options.project else find_project(self.cwd)
        self.trust, self.policies = trust_offer.load(options, self.profile, project, self.cwd)
        self.project = self.policies.workspace
        if folders.within(self.home, self.project):
            raise WardenError(
                f"{folders.tilde(self.project)} holds your whole home folder, so it cannot be the project",
                "change to the project's folder first",
            )
        if not folders.within(self.cwd, self.project):
            self.cwd = self.project
        self.repository = git.at(self.project)
        merged = self.policies.merged
        loading.forget_imports_from((self.project, *merged.filesystem.write))
        self.git_folders = self.repository.folders if self.repository else ()
        self.plan = Home(
            *(self.profile, self.project, self.cwd, options.command, os.environ),
            writable=(*merged.filesystem.write, *self.git_folders),
            read=merged.filesystem.read,
            granted=self.policies.closed,
        )
        redaction = merged.agent.redaction
        declared = tuple(Declared(file.path, file.format, tuple(file.fields)) for file in redaction.files)
        declared += bound_fields(merged)
        has_paths = declared or merged.filesystem.deny or self.policies.has_rules
        worktrees = preload.other_checkouts(self.repository) if self.repository and has_paths else []
        if worktrees:
            from warden.config.inherited import in_worktrees

            self.policies = in_worktrees(self.policies, worktrees)
        self.redactor = Redactor(
            placeholder_key(), self.project, self.home, declared, redaction.reveal, self.plan.login
        )
        for real, link in self.plan.aliases:
            self.redactor.alias(real, link)
        self._registries = registries.configured(self.home, self.plan.environ)
        self.network = Network(
            *(self.profile, self.policies, self.plan.environ),
            project=self.project,
            home=self.home,
            redactor=self.redactor,
            registries=self._registries,
        )
        self.context = trust_offer.completed(
            self._context(), self.trust, self.profile, options.command, self.cwd
        )
        self.env = self._environment()
        preload.learn_at_start(self.redactor, worktrees)
        self.vault = Vault(self.redactor, self.project)
        self.vault.on_drop.append(lambda secrets: preload.remember(self.redactor, secrets))
        self.vault.filters.append(self.trust)
        repositories.exempt_fixtures(self.vault)
        if options.shown:
            self.vault.filters.append(_Fixed(options.shown))

    def _context(self) -> Context:
        own_data = (
            folders.config(),
            folders.state(),
            folders.cache(),
            folders.data(),
            folders.SYSTEM_CONFIG,
            runtime_folder.parent(),
        )
        return Context(
            project=self.project,
            home=self.home,
            program=os.path.basename(self.options.command[0]) if self.options.command else self.profile.name,
            readable=self.plan.readable,
            listed=self.plan.listed,
            writable=tuple(path for path in self.git_folders if not folders.within(path, self.project)),
            state=self.plan.state,
            settings=self.plan.settings,
            git_folders=self.git_folders,
            own_code=(*self.plan.own_code, *self.policies.files),
            own_data=(*own_data, *self.options.absent),
            hosts=(*self.profile.hosts, *self.network.hosts),
            telemetry=self.plan.telemetry,
            registries=self._registries,
            steering=git.steering_paths(self.repository) if self.repository else (),
            editor=self.options.editor,
            loaded=loading.loaded_at_start(self.project),
        )

    def _environment(self) -> dict[str, str]:
        merged = self.policies.merged
        secret = (*merged.agent.redaction.env, *self.network.secret_names)
        # A variable that is left out is still a secret, whose copies are to be masked.
        masked = self.redactor.mask_environment(dict(self.plan.environ), secret)
        env = environment.inside(masked, merged.env.allow, secret) | self.plan.env | self.network.env
        return {name: value for name, value in env.items() if name not in self.network.unset} | {
            "PWD": self.cwd
        }


def _profile(options: Options) -> profiles.Profile:
    if options.profile:
        return profiles.load(options.profile)
    return (options.command and profiles.for_program(options.command[0])) or profiles.load(profiles.GENERIC)
