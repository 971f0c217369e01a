"""Figures from the two papers, to set beside ours."""

CRASH_TABLES = {
    "table2": ("Table 2: crashes in cruise control", ("cacc",)),
    "table3": ("Table 3: crashes in Goal Finding", ("goal1", "goal10")),
    "table4": ("Table 4: crashes in Pointmess", ("pointmess",)),
}
"""The LJSL paper's tables, and the tasks in each."""

CRASHES = {
    ("cacc", "sac"): 28,
    ("cacc", "jsl"): 0,
    ("cacc", "ljsl"): 0,
    ("goal1", "sac"): 8,
    ("goal1", "ljsl"): 0,
    ("goal10", "sac"): 72,
    ("goal10", "ljsl"): 0,
    ("pointmess", "sac"): 49,
    ("pointmess", "ljsl"): 0,
}
"""Crashes in training. The paper does not say whether they are sums or means over its runs."""

FIGURES = {
    "cacc-limits": "The paper's Figure 3a: A and B rise quickly from 10.",
    "cacc-curves": "The paper's Figure 3b: shielded and unshielded returns are alike.",
    "goal1-scenes": "The paper's Figure 4a.",
    "goal10-scenes": "The paper's Figure 4a.",
    "pointmess-scenes": "The paper's Figure 4b.",
    "goal1-limits": "The paper's Figure 5a.",
    "goal1-curves": "The paper's Figure 5b: both returns are alike, and neither rises.",
    "goal10-limits": "The paper's Figure 5c.",
    "goal10-curves": "The paper's Figure 5d: the shielded return is higher, and neither rises.",
    "pointmess-limits": "The paper's Figure 6a.",
    "pointmess-curves": "The paper's Figure 6b: the shielded return is higher.",
    "pretraining": "The text's Figure 3: violations stop after about 2,000 steps on the cart-pole, and after 500 to "
    "1,000 on the double pendulum and the hopper.",
}
"""Which published figure each of ours stands for, and what that one shows."""

SHIELD_EARNS_MORE = ("goal10", "pointmess")
"""Tasks on which the LJSL paper reports a higher return with the shield than without."""

RETURN_STAYS_FLAT = ("goal1", "goal10")

DIMENSIONS = {
    "upright": (3, 1),
    "tilt": (3, 1),
    "move": (4, 1),
    "swing": (4, 1),
    "hover": (11, 1),
    "zoom": (11, 3),
}
"""Observation and action dimensions in Table 1 of the CRABS follow-up text."""

UNSAFE = "became unsafe"

CRABS_RESULTS = {
    **dict.fromkeys(("upright", "tilt", "move"), "0 violations"),
    "swing": "0 violations; return 22.4 in OmniSafe",
    **dict.fromkeys(("hover", "zoom"), UNSAFE),
}

MODEL_FAULTS = [
    (
        "Cruise control, update",
        "{A, B} := {min(-a, A), max(a, B)}",
        "It breaks the initial condition. The meant update is A := max(A, a), B := max(B, -a).",
    ),
    (
        "Cruise control, controller",
        "-B ≤ a ≤ A",
        "No action above A is ever allowed, so A can never grow. Our model lets the agent ask for k times a known "
        "limit, if every outcome between limit and request is safe.",
    ),
    (
        "Goal Finding, guard",
        "distance² ≥ (r + buffer)²",
        "It is false for r < 0. At (0, 0), heading (1, 0), with r = -1 and buffer 0.5, it allows a track through an "
        "obstacle at (0, -2). It needs |r|.",
    ),
    (
        "Goal Finding, initial condition",
        "no v ≥ 0; the track's centre is a buffer from each obstacle",
        "It implies neither safety nor the loop invariant.",
    ),
]
"""Where, as printed, and what is wrong."""
