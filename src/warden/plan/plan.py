"""The plan of a run: all that is known before it starts. Making one asks the user nothing."""

import os

from msgspec import Struct
from msgspec.structs import replace

from warden import git, profiles
from warden.base import folders, loading, runtime_folder
from warden.base.errors import WardenError
from warden.base.folders import under
from warden.base.stored_names import real_path
from warden.changes.recovery import follow
from warden.config import documents, registries
from warden.config.project import caseless_trees, current_folder, find_project
from warden.plan.endpoints import Endpoints, endpoints
from warden.plan.home import Home
from warden.plan.options import Options
from warden.policy import globs
from warden.policy.action import Context
from warden.policy.policies import Policies
from warden.profiles import Profile
from warden.secrets.preload import other_checkouts
from warden.trust import store
from warden.trust.folder import Trust


class Plan(Struct, frozen=True, kw_only=True):
    options: Options
    profile: Profile
    project: str
    cwd: str
    home: str
    repository: git.Repository | None
    worktrees: tuple[str, ...]  # Other checkouts, in which the policy's paths hold too.
    policies: Policies
    layout: Home  # The home folder as the program finds it.
    endpoints: Endpoints
    context: Context  # As at the start. The gate has the current one.

    @property
    def writable(self) -> tuple[str, ...]:
        """The trees in which the program may have planted anything."""
        return (self.project, *self.context.git_folders, *self.policies.merged.filesystem.write)

    @property
    def trees(self) -> list[str]:
        """All that is offered at its real path beside the home folder, and last the project."""
        granted = self.policies.merged.filesystem
        trees = (*granted.read, *granted.write, *self.context.writable)
        outside = [tree for tree in trees if not folders.within(tree, self.project) and os.path.exists(tree)]
        return [*outside, self.project]

    def read_trust(self) -> Trust:
        """The project's trust as it is stored now."""
        context = self.context

        def is_users_setting(path: str) -> bool:
            return under(path, context.settings) or globs.matcher(context.state, "/", self.home)(path)

        return Trust(self.project, self.home, self.cwd, self.profile.name, is_users_setting)


def locate(options: Options) -> tuple[Profile, str, str]:
    """The profile, the project and the folder to start in, before any policy has had its say."""
    if options.profile:
        profile = profiles.load(options.profile)
    else:
        own = profiles.for_program(options.command[0]) if options.command else None
        profile = own or profiles.load(profiles.GENERIC)
    cwd = real_path(options.cwd or current_folder())
    project = real_path(options.project) if options.project else find_project(cwd)
    if not options.transient:
        follow(project, starting=True)
    return profile, project, cwd


def make_plan(options: Options) -> Plan:
    home = folders.home()
    profile, found, cwd = locate(options)
    policies = _policies(options, found, home)
    project, merged = policies.workspace, policies.merged
    if folders.within(home, project):
        raise WardenError(
            f"{folders.tilde(project)} holds your whole home folder, so it cannot be the project",
            "change to the project's folder first",
        )
    if project != found:
        for folder in dict.fromkeys((find_project(project), project)):
            follow(folder, starting=True)
    if not folders.within(cwd, project):
        cwd = project
    loading.forget_imports_from((project, *merged.filesystem.write))
    repository = git.at(project)
    git_folders = repository.folders if repository else ()
    layout = Home(
        profile,
        project,
        cwd,
        options.command,
        os.environ,
        writable=(*merged.filesystem.write, *git_folders),
        read=merged.filesystem.read,
        granted=policies.closed,
    )
    worktrees = other_checkouts(repository) if repository and _names_paths(policies) else []
    if worktrees:
        from warden.config.inherited import in_worktrees

        policies = in_worktrees(policies, worktrees)
    known_registries = registries.configured(home, layout.environ)
    places = endpoints(profile, merged, layout.environ, known_registries)
    context = Context(
        project=project,
        home=home,
        program=os.path.basename(options.command[0]) if options.command else profile.name,
        readable=layout.readable,
        listed=layout.listed,
        writable=tuple(path for path in git_folders if not folders.within(path, project)),
        state=layout.state,
        settings=layout.settings,
        git_folders=git_folders,
        own_code=(*layout.own_code, *policies.files, *_outranking_policy(project)),
        own_data=(*_own_data(), *options.absent),
        hosts=(*profile.hosts, *places.hosts),
        telemetry=layout.telemetry,
        registries=known_registries,
        steering=git.steering_paths(repository) if repository else (),
        checkout=store.places(project)[0],
        caseless=caseless_trees(policies, home),
        editor=options.editor,
        loaded=loading.loaded_at_start(project),
    )
    return Plan(
        options=options,
        profile=profile,
        project=project,
        cwd=cwd,
        home=home,
        repository=repository,
        worktrees=tuple(worktrees),
        policies=policies,
        layout=layout,
        endpoints=places,
        context=_with_package_gate(context, profile, options.command, cwd),
    )


def _policies(options: Options, project: str, home: str) -> Policies:
    checkout, trusted_folder = store.places(project)
    return documents.load(
        project,
        home,
        options.policy,
        read=options.read,
        write=options.write,
        allow_hosts=options.allow_hosts,
        publish=options.publish,
        trusted=frozenset(store.read(trusted_folder).trusted),
        checkout=checkout,
    )


def _names_paths(policies: Policies) -> bool:
    merged = policies.merged
    declares = merged.agent.redaction.files or any(credential.file for credential in merged.credentials)
    return bool(declares or merged.filesystem.deny or policies.has_rules)


def _outranking_policy(project: str) -> tuple[str, ...]:
    """An empty warden.yaml would look harmless, yet switch off the rules in agent-shield.yaml."""
    in_force, first = documents.project_file(project), f"{project}/{documents.NAME}"
    return (first,) if in_force and in_force != first else ()


def _own_data() -> tuple[str, ...]:
    user = (folders.config(), folders.state(), folders.cache(), folders.data())
    return (*user, folders.SYSTEM_CONFIG, runtime_folder.parent())


def _with_package_gate(context: Context, profile: Profile, command: list[str], cwd: str) -> Context:
    if profile.kind != "packages":
        return context
    from warden.plan import package_gate

    if not package_gate.installs(profile, command, context.project):
        return context
    approved = package_gate.approved(profile, command, context.project, cwd)
    return replace(context, installing=True, approved=approved)
