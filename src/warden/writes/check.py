"""Whether a change may land, under one invariant.

A change lands only if the policy allows each name that it takes or gives up, and if afterwards nothing that
was hidden or protected can be reached by a name that is not. The answer does not depend on how the change
arrives: `check` changes no file and asks nobody, and its caller carries out the verdict.
"""

from msgspec.structs import replace

from warden.base.files import TEMPORARY_PREFIX
from warden.base.folders import tilde
from warden.policy.action import Action, Effect, Gate
from warden.policy.gitfiles import is_mode_probe
from warden.policy.projectfiles import kind_below
from warden.redact.model import MAX_PARSED, Refused
from warden.secrets.vault import Vault
from warden.writes import content, large, links
from warden.writes.model import FREE, Entry, FileChange, Judges, Look, Objection, Source, Verdict

_FRESH = Verdict(fresh=True)


def check(change: FileChange, judges: Judges, landed: Look = links.on_disk) -> Verdict:
    """The terms on which a change may land. Raises WardenError if it may not, whatever the user says.

    `landed` shows the tree as it will be once this change and all that come with it have been made.
    """
    if change.attributes:
        return _attributes(change, judges)
    if change.source is not None and change.source.how == "linked" and _is_guarded(change, judges):
        return _FRESH
    objections = _objections(change, judges.gate)
    for objection in objections:
        if objection.decision.verdict == "deny":
            return Verdict(objections=(objection,))
    _require_names(change, judges, landed)
    after, source = change.after, change.source
    if after is None or after.kind != "file":
        return _no_file(change, objections, judges)
    if source is not None and source.how == "linked":
        return FREE
    if source is not None and source.how == "carried":
        return _carried(change, source, objections, judges)
    if after.read is None:
        if not objections and change.place != "login":
            return FREE
        outright = tuple(each for each in objections if not each.decision.by_content)
        return Verdict(objections=outright, pending=outright != objections or change.place == "login")
    return _file(change, after, objections, judges)


def preserve(verdict: Verdict, vault: Vault) -> list[str]:
    """Save the files that lose a value, and remember the values. Call it just before the change is made.

    Gives the copy that is made for each loss.
    """
    copies = []
    for loss in verdict.losses:
        if loss.large is not None:
            with large.opened(loss.large) as file:
                copies.append(vault.save_large(loss.path, file))
        elif loss.secrets:
            copies.append(vault.keep(loss.path, loss.real, loss.secrets))
        else:
            copies.append(vault.save(loss.path, loss.real))
    if verdict.left is not None:
        vault.move_away(*verdict.left)
    for path, found in verdict.places:
        vault.note_places(path, found)
    return copies


def is_free(path: str, judges: Judges) -> bool:
    """Whether the program may write whatever it likes there, with nobody looking."""
    return not _ask(judges.gate, Action("view", "write", (path,))) and not judges.vault.is_special(path)


def landing_mode(mode: int, *, folder: bool) -> int:
    """The mode without a file's set-id bits, by which others on this machine could run it as the user."""
    return mode & (0o7777 if folder else 0o1777)


def _ask(gate: Gate, action: Action) -> tuple[Objection, ...]:
    decision = gate.decide(action)
    return () if decision.verdict == "allow" else (Objection(action, decision),)


def _objections(change: FileChange, gate: Gate) -> tuple[Objection, ...]:
    """The policy's verdicts on the names alone."""
    path, before, after, source = change.path, change.before, change.after, change.source
    found: tuple[Objection, ...] = ()
    if source is not None and source.how != "linked":
        found += _ask(gate, Action("view", "delete", (source.path,), source.entry.kind == "folder"))
    if before is not None and (after is None or after.kind != before.kind):
        found += _ask(gate, Action("view", "delete", (path,), before.kind == "folder"))
    if after is not None:
        found += _ask(gate, Action("view", "write", (path,), after.kind == "folder"))
    if source is not None and source.entry.kind != "folder":
        reading = _ask(gate, Action("view", "read", (source.path,)))
        if reading and not _ask(gate, Action("view", "read", (path,))):
            found += reading  # Moving a file to where it can be read is reading it.
    return found


def _is_guarded(change: FileChange, judges: Judges) -> bool:
    """A hard link is a second way to read and write, so neither name may have rules of its own."""
    assert change.source is not None
    old, new, vault = change.source.path, change.path, judges.vault
    return (
        change.place != "ordinary"
        or bool(_ask(judges.gate, Action("view", "read", (old,))))
        or _exposes(change, vault)
        or not (is_free(old, judges) and is_free(new, judges))
        or vault.remembers(new)  # Placeholders would take the values' place.
    )


def _exposes(change: FileChange, vault: Vault) -> bool:
    """Whether the file comes to a name under which it is not searched for secrets."""
    exempt = vault.redactor.exempt
    return exempt(change.path) and not (change.source is not None and exempt(change.source.path))


def _require_names(change: FileChange, judges: Judges, landed: Look) -> None:
    """The rules that no answer lifts, for what may stand under a name."""
    path, before, after, source = change.path, change.before, change.after, change.source
    redactor = judges.vault.redactor
    if before is not None and before.kind == "link":
        links.require_no_lender(path, before.target, redactor, landed)
    if source is not None and source.entry.kind == "link":
        links.require_no_lender(source.path, source.entry.target, redactor, links.on_disk)
    if after is None or (source is None and before is not None and before.kind == after.kind != "link"):
        return
    carried = source is not None and source.how == "carried"
    if path.rpartition("/")[2].startswith(TEMPORARY_PREFIX) and not carried:
        raise Refused(
            f"{tilde(path)} cannot be written, since Warden's own temporary files have such names",
            f"use a name that does not start with {TEMPORARY_PREFIX}",
        )
    if _becomes_hidden(change, after, judges.vault):
        raise Refused(
            f"{tilde(path)} is a kind of file that is hidden whole, so it cannot be written",
            "to exempt it, list it under agent.redaction.reveal",
        )
    if after.kind in ("link", "special"):
        links.require_not_in_home(change)
        links.require_not_gits(path, judges.git_folders)
    if after.kind == "link":
        links.require_hidden_target(path, after.target, redactor, landed)
        links.require_not_into_packages(path, after.target, redactor, landed)
    if source is not None and source.how == "moved" and after.kind == "folder":
        links.require_not_gits(path, judges.git_folders)


def _becomes_hidden(change: FileChange, after: Entry, vault: Vault) -> bool:
    """Whether the name is one that no session shows. A folder may carry along what was hidden already."""
    source = change.source
    carried = source is not None and source.how == "carried"
    if after.kind == "folder" or change.place == "package" or not vault.is_absent(change.path):
        return False
    return not (source is not None and carried and vault.is_absent(source.path))


def _no_file(change: FileChange, objections: tuple[Objection, ...], judges: Judges) -> Verdict:
    """A deletion, or a folder, symlink or special file that takes a name."""
    before, after, source = change.before, change.after, change.source
    moves_folder = source is not None and source.how == "moved" and source.entry.kind == "folder"
    if moves_folder and source is not None and kind_below(change.path) and not kind_below(source.path):
        return _FRESH  # Another session may be adding to it.
    if before is not None and large.is_large(before) and not judges.vault.is_special(change.path):
        verdict = FREE if change.place == "package" else large.deleted(change.path, before, judges.vault)
        return replace(verdict, objections=objections)
    real = content.hidden(change.path, before, judges.vault)
    if before is None or (real is None and not objections):
        return Verdict(objections=objections) if objections else FREE
    if after is None and _by_content(objections, "delete") and _is_comparable(before):
        data = content.read(before) if real is None else real
        objections = _with_content(objections, judges.gate, "delete", data, None)
    if real is None or change.place == "package":
        return Verdict(objections=objections)
    return Verdict(objections=objections, losses=content.deleted(change.path, before, real, judges.vault))


def _file(change: FileChange, after: Entry, objections: tuple[Objection, ...], judges: Judges) -> Verdict:
    """A file that is written, or renamed by itself."""
    path, before, source, vault = change.path, change.before, change.source, judges.vault
    if _is_for_windows(change, after, objections, vault):
        return large.written(change, objections, vault)
    if before is not None and large.is_large(before) and not vault.is_special(path):
        lost = large.deleted(path, before, vault)
        verdict = _file(
            replace(change, before=replace(before, masked=False, size=0)), after, objections, judges
        )
        return replace(verdict, losses=verdict.losses + lost.losses)
    replaced = content.hidden(path, before, vault)
    moved = content.hidden(source.path, source.entry, vault) if source is not None else None
    special = change.place != "package" and vault.is_special(path)
    exposes = (source is not None or after.names > 1) and _exposes(change, vault)
    asked = any(each.action.effect == "write" for each in objections) if objections else False
    shared = after.names > 1 and (asked or exposes or vault.is_special(path))
    judged = (
        asked
        and _by_content(objections, "write")
        and _is_comparable(after)
        and (before is None or (_is_comparable(before) and not _mode_matters(before.mode, after.mode)))
    )
    if source is not None and objections and _by_content(objections, "delete"):
        objections = _source_judged(objections, source, moved, judges.gate)
    plain = replaced is None and moved is None and not vault.remembers(path) and change.place != "login"
    if plain and not (special or exposes or shared or judged):
        return Verdict(objections=objections) if objections else FREE

    if replaced is None and before is not None and judged:
        replaced = content.read(before)
    data, losses = content.restored(change, replaced, moved, vault)
    if change.place == "login":
        content.require_no_placeholder(path, data)
    if judged:
        objections = _with_content(objections, judges.gate, "write", replaced, data)
    # An inode that moves under a guard may be open: for writing what nobody judges, or for reading unmasked.
    newly_guarded = source is not None and (judged or (special and not vault.is_special(source.path)))
    return Verdict(
        objections=objections,
        data=data,
        fresh=shared or newly_guarded,
        losses=() if change.place == "package" else losses,
        left=(source.path, moved) if source is not None and moved is not None else None,
    )


def _is_for_windows(
    change: FileChange, after: Entry, objections: tuple[Objection, ...], vault: Vault
) -> bool:
    """Whether a large file is involved, and no rule that needs a whole file."""
    source = change.source
    if not any(map(large.is_large, (change.before, after, source.entry if source else None))):
        return False
    if vault.is_special(change.path) or (source is not None and vault.is_special(source.path)):
        return False
    exposes = (source is not None or after.names > 1) and _exposes(change, vault)
    return change.place != "login" and not exposes and not (after.names > 1 and objections)


def _carried(
    change: FileChange, source: Source, objections: tuple[Objection, ...], judges: Judges
) -> Verdict:
    """A file in a folder that is renamed. Its bytes stay as they are, and so does what they hide by shape."""
    old, new, vault = source.path, change.path, judges.vault
    special, judged = vault.is_special(old), _by_content(objections, "write")
    left = None
    if special or _exposes(change, vault):
        left = old, content.read(source.entry)
        content.require_unfiltered(*left, vault)
        if not vault.redactor.stays_hidden(old, new, left[1]):
            raise Refused(
                f"moving {tilde(old)} to {tilde(new)} would show what it hides",
                "move it outside Warden, or declare the new path under agent.redaction.files",
            )
    elif vault.remembers(old) and source.entry.read is not None and not large.is_large(source.entry):
        left = old, content.read(source.entry)
    if (
        (source.entry.names > 1 and not is_free(new, judges))
        or (judged and not judges.gate.decide(Action("view", "write", (old,))).by_content)
        or (not special and vault.is_special(new))
    ):
        return _FRESH
    if _by_content(objections, "delete"):
        objections = _source_judged(objections, source, None, judges.gate)
    if judged and _is_comparable(source.entry):
        objections = _with_content(objections, judges.gate, "write", None, content.read(source.entry))
    return Verdict(objections=objections, left=left) if objections or left else FREE


def _attributes(change: FileChange, judges: Judges) -> Verdict:
    """A file that is judged by its content may be touched, but its mode and owner decide what runs."""
    path, before, after = change.path, change.before, change.after
    assert before is not None and after is not None
    objections = _ask(judges.gate, Action("view", "write", (path,), after.kind == "folder", attributes=True))
    if _by_content(objections, "write") and before.owner == after.owner:
        probe = is_mode_probe(path, before.mode, after.mode, judges.git_folders)
        if probe or not _mode_matters(before.mode, after.mode):
            return FREE
    return Verdict(objections=objections)


def _mode_matters(old: int, new: int) -> bool:
    """Whether the change decides if the file runs or is read at all, or lets other users write it."""
    return bool((old ^ new) & 0o511 or new & ~old & 0o022)


def _is_comparable(entry: Entry) -> bool:
    """Whether the policy can judge the entry by what it says. If not, the user is asked."""
    return entry.kind == "file" and entry.size <= MAX_PARSED


def _by_content(objections: tuple[Objection, ...], effect: Effect) -> bool:
    return any(each.decision.by_content and each.action.effect == effect for each in objections)


def _source_judged(
    objections: tuple[Objection, ...], source: Source, real: bytes | None, gate: Gate
) -> tuple[Objection, ...]:
    """The objections, once the policy has seen the file that leaves its name."""
    if not _is_comparable(source.entry):
        return objections
    own = tuple(each for each in objections if each.action.paths == (source.path,))
    others = tuple(each for each in objections if each not in own)
    real = content.read(source.entry) if real is None else real
    return _with_content(own, gate, "delete", real, None) + others


def _with_content(
    objections: tuple[Objection, ...], gate: Gate, effect: Effect, before: bytes | None, after: bytes | None
) -> tuple[Objection, ...]:
    """The objections, with the one that waited for the content put to the policy again."""
    found: tuple[Objection, ...] = ()
    for each in objections:
        if each.decision.by_content and each.action.effect == effect:
            found += _ask(gate, Action("view", effect, each.action.paths, before=before, after=after))
        else:
            found += (each,)
    return found
