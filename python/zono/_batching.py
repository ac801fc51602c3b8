"""What `vmap` does to a call, in PyTorch and in JAX.

A mapped operand gets the new axis in front, and then axes of 1 up to one more than any operand's
batch has. That spare axis keeps the new one from being read as part of an item.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from zono._kinds import Array
from zono._table import Operation


class Library(NamedTuple):
    """The few things that the two libraries spell differently."""

    example: Callable[[Any], int]
    """A number for an extent that may be symbolic."""

    broadcast_to: Callable[[Array, tuple[Any, ...]], Array]


def in_one_call(
    operation: Operation,
    call: Callable[[list[Array], list[Any]], Sequence[Array]],
    operands: Sequence[Array],
    is_mapped: Sequence[bool],
    options: Sequence[Any],
    library: Library,
) -> list[Array] | None:
    """The results of `call(operands, options)` for all items; None if they take a loop.

    Mapped operands and the results have their items along axis 0. Absent ones are None.
    """
    count = next(each.shape[0] for each, mapped in zip(operands, is_mapped, strict=True) if mapped)
    shapes = [
        None if operand is None else tuple(operand.shape)[mapped:]
        for operand, mapped in zip(operands, is_mapped, strict=True)
    ]
    examples = [None if shape is None else list(map(library.example, shape)) for shape in shapes]
    ranks, amendments = operation.entry.plan_batch((*examples, *options))
    most = max(batch for batch, _ in ranks)
    if operation.is_backward:
        ranks.append((most, len(examples[-1] or ())))

    places = _places_with_new_axis(operation, operands, is_mapped, options)
    if any(ranks[place][0] < 0 for place in places):
        return None
    widened = list(operands)
    for place in places:
        batch, rank = ranks[place]
        shape = shapes[place] or ()
        padded = (1,) * (1 + most - batch) + shape + (1,) * (rank - len(shape))
        rows = operands[place].reshape(count if is_mapped[place] else 1, *padded)
        widened[place] = rows if is_mapped[place] else library.broadcast_to(rows, (count, *padded))
    amended = dict(amendments)
    named = zip(operation.options, options, strict=True)
    results = call(widened, [amended.get(option.name, value) for option, value in named])

    if not operation.is_backward:
        return [result[:, 0] if result.ndim > 1 else result for result in results]
    return [
        None if result is None else result.reshape(count, *(shapes[slot.parameter] or ()))
        for slot, result in zip(operation.results, results, strict=True)
    ]


def _places_with_new_axis(
    operation: Operation,
    operands: Sequence[Array],
    is_mapped: Sequence[bool],
    options: Sequence[Any],
) -> set[int]:
    """Others may broadcast to the first array. Each item has its own gradient of a shared one."""
    places = {place for place, mapped in enumerate(is_mapped) if mapped}
    places.add(next(i for i, slot in enumerate(operation.operands) if slot.type != "object"))
    if operation.is_backward:
        places.add(len(operands) - 1)
        places |= {s.parameter for s in operation.results if operation.gives(s, operands, options)}
    return places
