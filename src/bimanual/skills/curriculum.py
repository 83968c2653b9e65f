"""From segmented demonstrations to the skills that pre-training, or teaching, is to learn. It needs no torch."""

from collections.abc import Sequence
from dataclasses import replace

from bimanual.files import InputError, suggest
from bimanual.policies.bundle import Bundle
from bimanual.policies.skills.chain import chain
from bimanual.policies.skills.library import Library
from bimanual.policies.skills.skill import Skill, one_line, plain
from bimanual.skills.demos import Demos
from bimanual.skills.examples import Examples, clips, describe

BASE_COMPONENTS, NEW_COMPONENTS = 8, 4
MIN_CLIPS, _MAX_CHARACTERS = 5, 200
_VERBS = {
    "grasp": ("grab the {}", "hold the {}"),
    "lift": ("pick up the {}", "pick the {} up", "lift the {} up", "raise the {}"),
    "place": ("put down the {}", "put the {} down", "set down the {}", "set the {} down"),
    "open": ("open the {}",),
    "close": ("close the {}", "shut the {}", "shut the lid"),
}


def wordings(label: str, name: str) -> list[str]:
    """The instruction for a label and an object, then other ways to say it."""
    verb, _, way = label.partition(" ")
    first = f"{verb} the {'lid' if label in ('open', 'close') else name} {way}".strip()
    sideways = [f"{verb} the {name} to the {way}"] * (way in ("left", "right"))
    return [first, *sideways, *(each.format(name) for each in _VERBS.get(label, ()))]


def base_skills(sets: Sequence[Demos]) -> tuple[list[Skill], Examples]:
    """One skill for each label that is shown often enough."""
    bundle = sets[0].bundle
    for each in sets[1:]:
        _require_alike(each.bundle, bundle)
    shown = {label: each for label, each in clips(sets).items() if len(each) >= MIN_CLIPS}
    if not shown:
        raise InputError(f"No skill is shown {MIN_CLIPS} times or more. Record more demonstrations.")
    words, period = {label: wordings(label, sets[0].noun) for label in shown}, bundle.control.period
    known = {label: each[0] for label, each in words.items()}
    skills = [
        describe(label, shown[label], known, period, instruction=first, also=also, components=BASE_COMPONENTS)
        for label, (first, *also) in words.items()
    ]
    return skills, Examples(bundle.task.item, period, list(shown.values()))


def check_new(library: Library, texts: Sequence[str]) -> None:
    for text in texts:
        try:
            one_line(text)
        except ValueError as error:
            raise InputError(f"The instruction {error}") from None
        if not plain(text) or len(text) > _MAX_CHARACTERS:
            raise InputError(f"An instruction is a few words, of {_MAX_CHARACTERS} characters at most: '{text[:60]}'.")
        if same := next((skill for skill in library.skills if plain(text) in skill.wordings), None):
            raise InputError(f"'{text}' already names the skill '{same.instruction}'. Choose other words.")


def new_skill(
    library: Library, bundle: Bundle, demos: Demos, texts: Sequence[str], label: str | None = None
) -> tuple[Skill, Examples]:
    """From the segments of `label`: by default the only one that the library does not know."""
    _require_alike(demos.bundle, bundle)
    shown, known = clips([demos]), {skill.label: skill.instruction for skill in reversed(library.skills)}
    new = [each for each in shown if each not in known and len(shown[each]) >= MIN_CLIPS]
    if label is None and len(new) != 1:
        counts = ", ".join(f"'{each}' ({len(found)})" for each, found in shown.items()) or "no skill"
        raise InputError(
            f"The demonstrations show {counts}. Say which is the new skill with --label. It needs {MIN_CLIPS} or more."
        )
    label = label.lower() if label else new[0]
    if label not in shown:
        raise InputError(f"--label is '{label}', which no segment has. {suggest(label, shown)}")
    if len(shown[label]) < MIN_CLIPS:
        raise InputError(f"'{label}' is shown {len(shown[label])} times. Give {MIN_CLIPS} or more; 20 is usual.")
    period, components = bundle.control.period, library.skills[-1].components + NEW_COMPONENTS
    skill = describe(label, shown[label], known, period, instruction=texts[0], also=texts[1:], components=components)
    try:
        chain(replace(library, skills=(*library.skills, skill)), bundle.task.item, [*skill.after, skill.instruction])
    except InputError:
        raise InputError(
            f"'{label}' is shown from somewhere else than the known skills ({', '.join(skill.after)}) end, so it could "
            "never be run. Demonstrate it from where they leave the object."
        ) from None
    return skill, Examples(bundle.task.item, period, [shown[label]])


def _require_alike(ours: Bundle, theirs: Bundle) -> None:
    made_for = [(each.task.item.files, each.control.rate_hz, each.control.limits) for each in (ours, theirs)]
    if made_for[0] != made_for[1]:
        raise InputError(
            f"{ours.folder} has another object, rate or limits than {theirs.folder}. "
            "A base serves one object: pretrain another for this one."
        )
