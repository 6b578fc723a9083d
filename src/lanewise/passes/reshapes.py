"""Computing a result in the shape that an operand had before a reshape merged its axes.

    codes = (data[:, None, :] >> shifts[:, None]).reshape(n, 32)
    return scale * codes

No affine map leads from (n, 32) to (n, 2, 16), so `codes` would be stored. But the opposite
reshape only splits an axis. So the product is computed as (n, 2, 16), and is reshaped last.
"""

from __future__ import annotations

from collections import Counter

from lanewise.graph import indexing, terms
from lanewise.graph.graph import Graph
from lanewise.graph.indexing import Shape
from lanewise.graph.terms import Apply, Reshape, Term, View
from lanewise.ir.node import postorder
from lanewise.passes.program import c_order

_SHORTEST_ROW = 16
"""A loop over shorter rows is slower than a store."""


def with_reshapes_last(graph: Graph) -> Graph:
    """For new outputs in C order, whose buffer may have any shape. It gives that shape."""
    users = Counter(arg for term in graph.terms for arg in set(term.args))
    users.update(graph.outputs)
    outputs, orders = list(graph.outputs), list(graph.orders)
    for i, term in enumerate(graph.outputs):
        if graph.targets[i] is None and orders[i] in (None, c_order(term.shape)):
            root = term.args[0] if type(term) is Reshape else term
            outputs[i] = _in_finest_shape(root, users)
            orders[i] = orders[i] if outputs[i] is term else c_order(outputs[i].shape)
    new = Graph(tuple(outputs), graph.targets, tuple(orders))
    return graph if new == graph else new


def _in_finest_shape(root: Term, users: Counter[Term]) -> Term:
    def is_moved(term: Term) -> bool:
        return type(term) is Apply and term.shape == root.shape and users[term] == 1

    region = postorder([root], lambda term: term.args if is_moved(term) else ())
    merges = [term for term in region if users[term] == 1 and _needs_a_store(term, root.shape)]
    if not merges:
        return root
    shape = merges[0].args[0].shape
    new: dict[Term, Term] = {}
    for term in region:
        if is_moved(term):
            new[term] = Apply(tuple(new[arg] for arg in term.args), term.type, shape, term.detail)
        elif term.shape:
            new[term] = terms.reshape(terms.broadcast(term, root.shape), shape)
        else:
            new[term] = term
    return new[root]


def _needs_a_store(term: Term, shape: Shape) -> bool:
    """Whether it merges the axes of an expression that broadcasts or moves an array."""
    if type(term) is not Reshape or term.shape != shape:
        return False
    (source,) = term.args
    if indexing.splitting(source.shape, shape) or not indexing.splitting(shape, source.shape):
        return False
    inline = postorder([source], lambda each: each.args if type(each) is Apply else ())
    is_moved = any(
        each.size > 1 and (type(each) is View or each.shape != source.shape) for each in inline
    )
    return is_moved and source.shape[-1] >= _SHORTEST_ROW
