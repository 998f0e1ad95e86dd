"""Planning cases, generated from a seed and written as snapshot files."""

import random
from collections import Counter

GIB = 2**30
NO_CAP = 10**6

# Name, cores, GiB, GPUs, and AWS's on-demand price in us-east-1.
TWELVE = [
    ("c6i.2xlarge", 8, 16, 0, 0.34),
    ("m6i.2xlarge", 8, 32, 0, 0.384),
    ("r6i.2xlarge", 8, 64, 0, 0.504),
    ("c6i.8xlarge", 32, 64, 0, 1.36),
    ("m6i.8xlarge", 32, 128, 0, 1.536),
    ("r6i.8xlarge", 32, 256, 0, 2.016),
    ("m6i.16xlarge", 64, 256, 0, 3.072),
    ("g5.2xlarge", 8, 32, 1, 1.212),
    ("g5.4xlarge", 16, 64, 1, 1.624),
    ("g5.8xlarge", 32, 128, 1, 2.448),
    ("g5.12xlarge", 48, 192, 4, 5.672),
    ("g5.48xlarge", 192, 768, 8, 16.288),
]


def shape(cores, gib=0, gpus=0):
    return {name: amount for name, amount in (("CPU", cores), ("GPU", gpus), ("memory", int(gib * GIB))) if amount}


def invented_types(rng, count):
    """Families of doubling sizes, each priced by its parts with a mark-up of its own."""
    types = []
    while len(types) < count:
        family, markup, gib_per_core = len(types), rng.uniform(0.85, 1.3), rng.choice((2, 4, 4, 8))
        if family and (family < 8 or rng.random() < 0.25):
            sizes = ((4, 1), (8, 1), (16, 1), (32, 1), (48, 4), (96, 4), (96, 8), (192, 8))
            gib_per_core = max(gib_per_core, 4)
        else:
            sizes = tuple((cores, 0) for cores in (2, 4, 8, 16, 32, 64, 96))
        for cores, gpus in sizes:
            price = markup * (0.036 * cores + 0.003 * cores * gib_per_core + 0.8 * gpus)
            types.append((f"f{family}.{cores}c{gpus}g", cores, cores * gib_per_core, gpus, round(price, 4)))
    return types[:count]


def case(shapes=(), types=TWELVE, nodes=(), gangs=()):
    """`shapes` has one (cores, GiB, GPUs) for each request, or is a Counter of them."""
    return {
        "max_workers": NO_CAP,
        "node_types": [
            {"name": name, "resources": shape(*size), "price": price, "max_workers": NO_CAP}
            for name, *size, price in types
        ],
        "nodes": list(nodes),
        "demands": [
            {"name": f"d{index}", "resources": shape(*size), "count": count}
            for index, (size, count) in enumerate(Counter(shapes).items())
        ],
        "gangs": list(gangs),
    }


def batch_shapes(rng, count):
    kinds = [(cores, cores * ratio, 0) for cores in (1, 2, 4, 8) for ratio in (1, 2, 4, 8)] + [(4, 16, 1), (8, 32, 1)]
    return rng.choices(kinds, [rng.random() for _ in kinds], k=count)


def ml_shapes(rng, count, kinds=150):
    """A few popular shapes and a long tail, most of them with a GPU or a fraction of one."""

    def one():
        gpus = rng.choices((0, round(rng.uniform(0.05, 0.85), 2), 1, rng.choice((2, 4, 8))), (15, 40, 40, 5))[0]
        cores = rng.choice((2, 3, 4, 6, 8, 12, 16)) * (max(gpus, 1) if gpus else 2)
        return cores, round(cores * rng.uniform(1, 4), 1), gpus

    return rng.choices([one() for _ in range(kinds)], [1 / rank for rank in range(2, kinds + 2)], k=count)


def distinct_shapes(rng, count):
    cores = (rng.randint(1, 32) / 4 for _ in range(count))
    return [(each, round(each * rng.uniform(1, 7), 2), 0) for each in cores]


def memory_shapes(rng, count):
    kinds = [(cores, cores * rng.randint(6, 15), 0) for cores in (1, 1, 2, 4)] + [(2, 2, 0)]
    return rng.choices(kinds, k=count)


def busy_nodes(rng, count, grain=8):
    """Partly used nodes, with `grain` possible levels of use for each resource."""
    groups = Counter()
    for name, cores, gib, gpus, _ in rng.choices(TWELVE, k=count):
        free = (amount * rng.randint(0, grain // 2) / grain for amount in (cores, gib))
        groups[name, *(round(amount, 3) for amount in free), rng.randint(0, gpus)] += 1
    return [
        {"name": f"n{index}", "type": name, "count": nodes, "available": shape(*free)}
        for index, ((name, *free), nodes) in enumerate(groups.items())
    ]


def gangs(rng, count):
    sizes = ((1, 2, 0), (2, 8, 0), (4, 8, 0), (4, 24, 0), (4, 16, 1), (8, 32, 1))
    strategies = ("PACK", "SPREAD", "STRICT_PACK", "STRICT_SPREAD")
    drawn = Counter((strategies[n % 4], rng.choice(sizes), rng.choice((2, 4, 8))) for n in range(count))
    return [
        {"name": f"g{index}", "strategy": strategy, "bundles": [shape(*size)] * bundles, "count": copies}
        for index, ((strategy, size, bundles), copies) in enumerate(drawn.items())
    ]


def generated(seed=1):
    rng = random.Random(seed)
    sixty = invented_types(rng, 60)
    return {
        "equal_1k": case({(1,): 1000}),
        "equal_10k": case({(1,): 10_000}),
        "equal_1m": case({(1,): 1_000_000}),
        "batch_300": case(batch_shapes(rng, 300)),
        "batch_8k": case(batch_shapes(rng, 8000), sixty),
        "memory_800": case(memory_shapes(rng, 800)),
        "ml_200": case(ml_shapes(rng, 200)),
        "ml_1k": case(ml_shapes(rng, 1000), sixty),
        "ml_8k": case(ml_shapes(rng, 8000)),
        "distinct_500": case(distinct_shapes(rng, 500)),
        "distinct_5k": case(distinct_shapes(rng, 5000)),
        "busy_1k": case(batch_shapes(rng, 1000), nodes=busy_nodes(rng, 200)),
        "busy_10k": case(batch_shapes(rng, 10_000), nodes=busy_nodes(rng, 2000)),
        "gangs_20": case(gangs=gangs(rng, 20)),
        "gangs_200": case(gangs=gangs(rng, 200)),
    }


def large(nodes, seed=1):
    """Nodes that all differ, 500 shapes and a million requests."""
    rng = random.Random(seed)
    shapes = Counter(dict.fromkeys(ml_shapes(rng, 100_000, kinds=520), 2000))
    return case(dict(list(shapes.items())[:500]), nodes=busy_nodes(rng, nodes, grain=10**6))


def wide(types=1300, seed=1):
    rng = random.Random(seed)
    return case(ml_shapes(rng, 8000), invented_types(rng, types))
