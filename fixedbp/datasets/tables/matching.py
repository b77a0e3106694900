"""Find a model's inputs in a table: by name where both have names, or else by a few tests."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

from fixedbp.datasets import labels
from fixedbp.datasets.options import ReadOptions
from fixedbp.datasets.tables import counters, names
from fixedbp.datasets.tables.cells import Cells
from fixedbp.datasets.tables.fit import ModelFit
from fixedbp.datasets.tables.roles import Roles, Stated, present, target_note
from fixedbp.errors import InputError
from fixedbp.frontends.columns import Columns


def match(cells: Cells, stated: Stated, options: ReadOptions) -> Roles:
    assert options.model
    fit = ModelFit(cells, options.model)
    if cells.sheet.header and options.columns.features:
        return _by_name(cells, stated, options, fit)
    trained = list(as_trained(cells, stated, options.columns, fit.width))
    layouts = trained + list(_possible(cells, stated, fit))
    if not layouts:
        raise InputError(_misfit(cells, stated, fit))
    if not any(map(fit.has_right_kinds, layouts)):
        return layouts[0]  # Reading it names the cell that is wrong.
    # Each test rules out the layouts that fail it, unless all do.
    tie_breakers = [fit.leaves_out_counters] * bool(trained) + [fit.has_target_last]
    tests = fit.has_right_kinds, fit.is_in_range, fit.has_a_target, trained.__contains__, fit.agrees
    for test in (*tests, *tie_breakers):
        if layouts.count(layouts[0]) < len(layouts):
            layouts = list(filter(test, layouts)) or layouts
    chosen = layouts[0]
    for other in layouts:
        if other.features != chosen.features or (options.needs_targets and other != chosen):
            raise InputError(_doubt(cells, chosen, other, fit.width))
    fit.check_order(chosen)
    return chosen if chosen in trained else _noted(cells, stated, chosen)


def _noted(cells: Cells, stated: Stated, roles: Roles) -> Roles:
    notes, named = [], names.of_labels(cells.sheet.header)
    for column in (n for n in roles.features if n not in stated.kept):
        name = cells.sheet.name(column)
        # A table that lacks one input but has its labels is just as wide as the model.
        if column in named and names.words(name) != "y" and not (cells.values(column) % 1).any():
            raise InputError(
                f"without {name} it has too few columns for the model; if that is an input, say "
                "so with --keep-column"
            )
        if reason := counters.evident(cells, column):
            notes.append(f"Took {name} as one of the model's inputs, though it is {reason}.")
    notes += [target_note(cells, roles.targets)] * bool(roles.targets and not stated.targets)
    return replace(roles, notes=tuple(notes))


def _by_name(cells: Cells, stated: Stated, options: ReadOptions, fit: ModelFit) -> Roles:
    known, header = options.columns, list(map(cells.sheet.name, range(cells.sheet.width)))
    features = names.find_all(known.used, header)
    for column in {*features} & {*stated.ignored, *stated.targets}:
        raise InputError(f"{header[column]} is one of the model's inputs, so it cannot be left out")
    found = names.find([*known.used, *known.targets], header)[len(features) :]
    targets = [column for column in found if column in stated.free]
    if stated.targets or known.targets or not options.needs_targets:
        return Roles(features, stated.targets or targets)

    rest = [n for n in stated.free if n not in features and not counters.evident(cells, n)]
    named = [column for column in names.of_labels(header) if column in rest]
    rest = named or rest
    if len(rest) in (0, 1, fit.model.outputs):
        return Roles(features, rest)
    if rest[-1] == stated.free[-1] and fit.suits_target(rest[-1:]):
        return Roles(features, rest[-1:])
    raise InputError(
        f"the target may be any of {labels.listing(header[n] for n in rest)}: say which with "
        "--target-column"
    )


def as_trained(cells: Cells, stated: Stated, known: Columns, width: int) -> Iterator[Roles]:
    """The layout of the model's own table, with or without its targets and unused columns."""
    if not (known.target_places or known.feature_decimals):
        return
    used = ["feature"] * width
    for place in sorted(known.target_places):
        used.insert(place, "target")
    whole = list(used)
    for place in sorted(known.left_out_places):
        whole.insert(place, "unused")
    columns = present(cells)
    for layout, lacking in product((whole, used), ("", "target")):
        layout = [role for role in layout if role != lacking]
        if len(layout) == len(columns):
            features = [n for n, role in zip(columns, layout, strict=True) if role == "feature"]
            places = [n for n, role in zip(columns, layout, strict=True) if role == "target"]
            order = sorted(known.target_places)
            targets = [places[order.index(p)] for p in known.target_places] if places else []
            if set(features) <= set(stated.free) and set(stated.kept) <= set(features):
                yield Roles(features, stated.targets or [n for n in targets if n in stated.free])


def _possible(cells: Cells, stated: Stated, fit: ModelFit) -> Iterator[Roles]:
    """Each way to leave out counters and a target so that the model's inputs remain."""
    reasons = {n: why for n in stated.free if n not in stated.kept and (why := fit.spare(n))}
    numeric = [column for column in reasons if cells.kinds[column] == "numbers"]
    for used in [*(numeric[count:] for count in (len(numeric), 1, 0)), *([n] for n in numeric[:4])]:
        unused = {column: reason for column, reason in reasons.items() if column not in used}
        rest = [column for column in stated.free if column not in unused]
        spare = len(rest) - fit.width
        if spare == 0:
            yield Roles(rest, stated.targets, unused)
        elif not stated.targets and spare in (1, fit.model.outputs):
            named = names.of_labels(cells.sheet.header)
            singles = [
                [n] for n in rest if spare == 1 and (n in named or cells.kinds[n] == "words")
            ]
            for targets in (rest[-spare:], rest[:spare], *singles):
                if not {*targets} & {*stated.kept} and (spare == 1 or fit.suits_target(targets)):
                    yield Roles([n for n in rest if n not in targets], targets, unused)


def _misfit(cells: Cells, stated: Stated, fit: ModelFit) -> str:
    count, width = len(stated.free), fit.width
    if count < width:
        is_log = any(1 < n < width and count - n in (0, 1) for n in fit.model.front.shape)
        hint = ": for windows of its rows, give `fixedbp quantize` --stride" * is_log
        return f"it has {count} features a sample, but the model takes {width}{hint}"
    return (
        f"it has {count} columns ({labels.listing(map(cells.sheet.name, stated.free))}), but the "
        f"model takes {width}: name the others with --ignore-column and --target-column"
    )


def _doubt(cells: Cells, one: Roles, other: Roles, width: int) -> str:
    def options(roles: Roles) -> str:
        return " ".join(
            f"--{option}-column {','.join(str(column + 1) for column in columns)}"
            for option, columns in (("target", roles.targets), ("ignore", roles.unused(cells)))
            if columns
        )

    return (
        f"nothing shows which {width} of its {len(present(cells))} columns are the model's inputs: "
        f"say, as in {options(one)}, or {options(other)}"
    )
