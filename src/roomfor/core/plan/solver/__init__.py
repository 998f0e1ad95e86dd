"""Bin packing on plain numbers, with every name, label and gang already translated away.

Glossary:
    item          A size with a count: all requests or bundles that no node can tell apart.
    first copies  The part of an item's count that gives each waiting entry one copy. Without them an entry starves.
    offer         Somewhere to put items: a type that may be launched, or a group of equal nodes that exist.
                  Types come first, so `offer < problem.types` means a new node.
    stock         How many nodes an offer has already.
    piece         The part of an item's GPU amount that must sit on one device.
    pattern       What one node holds.
    batch         Equal nodes of one offer with the same pattern. A packing is a list of batches.
    cost          What is minimised for a type: its price, nudged by `costs.weigh`.
    value         What one copy of an item is worth when a node is filled. In the linear program, its dual price.
    limit use     The part of the worker cap and of the budget that one node takes.
    work          Effort, counted in cells of arithmetic and not by a clock, so that one input gives one plan.

`search.pack` is the way in. It runs `first_fit`, then `node_by_node`, both again on the fewer types that `narrowing`
leaves, and for the best effort `patterns`.
"""
