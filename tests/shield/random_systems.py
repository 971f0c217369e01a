"""Small random models, each with a simulator in fractions that stays inside it and shares no code with the shield.

Within what the model allows, the simulator is as unkind as it can be.
"""

import math
import random
from fractions import Fraction as F

TEMPLATE = """Theorem "Random" Definitions import kyx.math.{{abs,min,max}}; Real {constants};
  HP ctrl ::= {{ {ctrl} }};
  HP fallback ::= {{ u:={fallback}; }};
  HP plant ::= {{ {plant} }};
  {learn}
End. ProgramVariables Real {variables}; End.
Problem {facts} & {invariant}
  -> [{{ {{ctrl; ++ fallback;}} plant; {learns} }}*@invariant({invariant})] ({safe}) End. End."""


class System:
    """`values` are the shield's, `limit` is the true value of what is learned, and `ox` are walls."""

    variables, hidden = "x, v, before, u, f, t, P", ()

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.obstacles = self.rng.random() < 0.3
        self.limit = self.for_each = None

    def is_borne_out(self, shield):
        """Whether all that the shield has learned is true."""
        return all(F(value) <= self.limit for value in shield.parameters.values())

    def pick(self, *options):
        return self.rng.choice(options)

    def between(self, low, high):
        return self.pick(low, high, low + (high - low) * F(self.rng.randrange(65), 64))

    def write(self, options, learn, **parts):
        chosen = self.rng.sample(options, self.pick(1, 1, 2))
        constants = [name for name in self.values if name != "P"] + ["ox"] * self.obstacles
        constants += ["G"] * ("G" in self.hidden)
        self.for_each = self.for_each or ("ox",) * self.obstacles
        self.text = TEMPLATE.format(
            variables=self.variables,
            constants=", ".join(constants),
            ctrl=" ++ ".join(f"{{{option}}}" for option in chosen),
            learn=f"HP learn ::= {{ {learn} }};" if learn else "",
            learns="learn;" if learn else "",
            **parts,
        )
        used = self.text.partition("HP ctrl")[2]
        self.exact = {name: F(value) for name, value in self.values.items()}
        self.values = {name: value for name, value in self.values.items() if name in used.replace("HP", "")}


class Tank(System):
    """A level between two walls. The flow may fall short of the request, or be disturbed."""

    def __init__(self, seed):
        super().__init__(seed)
        pick = self.pick
        low, width, gain = pick(0, 0, -3.3, 0.7, 1000.1), pick(0.1, 1, 7.7), pick(1, 0.1, 0.25, 3)
        self.scale, self.width = width / gain, width
        self.values = {"Lo": low, "Hi": low + width, "G": gain, "A": pick(0.1, 0.25, 0.7) * self.scale}
        self.kind, self.flows = pick("direct", "direct", "pump", "pump", "gusty", "hazard"), pick(False, True)
        self.obstacles &= self.kind in ("direct", "pump")
        facts, kept, learn, spread = "G>0 & A>0 & Lo<Hi", "", None, None
        if self.kind == "pump":
            self.values["P"], self.limit, kept = 0.01 * self.scale, F(pick(0.1, 0.3) * self.scale), " & P>0"
            learn = pick("P:=max(P,f);", "if (f>P) {P:=f;}", "P:=P+max(0,f-P);")
            learn = learn if self.flows else pick(learn, "P:=max(P,(x-before)/G);")
        elif self.kind != "direct":
            self.values["M"], spread, facts = 0.1 * self.scale, "M", f"{facts} & M>=0 & 4*M*G<=Hi-Lo"
        if self.kind == "hazard":
            self.values["P"], self.limit, kept = 0.003 * self.scale, F(0.1 * self.scale), " & P>0"
            spread, learn = "min(2*P,M)", "P:=max(P,abs(f-u));"

        def inside(down, up):
            wall = pick(f" & {up}<=ox", f" & !({up}>ox)") * self.obstacles
            plain = f"(Lo<={down} & {up}<=Hi{wall})"
            negated = f"!({down}<Lo | {up}>Hi{f' | {up}>ox' * self.obstacles})"
            centred = f"(abs({up}-(Lo+Hi)/2)<=(Hi-Lo)/2{wall})" if down == up else plain
            return pick(plain, negated, centred)

        def keeps(u):
            return inside(f"x+({u}-{spread})*G", f"x+({u}+{spread})*G") if spread else inside(*[f"x+{u}*G"] * 2)

        fill, drain = (f"({wall}-x)/G{sign + spread if spread else ''}" for wall, sign in (("Hi", "-"), ("Lo", "+")))
        options = [
            f"u:=*; ?{keeps('u')};",
            f"u:=*; ?(abs(u)<=A & {keeps('u')});",
            f"u:=*; ?((u=A | u=-A) & {keeps('u')});",
            f"?{keeps('A')}; u:=A;",
            f"{'?Hi<=ox; ' * self.obstacles}u:={fill};",
            f"u:={drain};",
        ]
        middle = "((Lo+Hi)/2-x)/G"
        fallback = pick(middle, drain) if spread else pick("0", "0", drain, "0" if self.obstacles else middle)
        flow = {"direct": "f:=u;", "pump": "f:=*; ?(min(u,P)<=f & f<=u);"}.get(self.kind, f"f:=*; ?abs(f-u)<={spread};")
        move = "t:=0; {x'=f, t'=1 & t<=G}" if self.flows else "x:=x+f*G;"
        safe = inside("x", "x")
        plant = f"before:=x; {flow} {move}"
        self.write(options, learn, fallback=fallback, plant=plant, facts=facts, invariant=safe + kept, safe=safe)
        self.table = [0.0, float(self.exact["A"]), -float(self.exact["A"]), self.scale / 3]
        self.worst = self.exact.get("P")

    def reset(self):
        low, high = self.exact["Lo"], self.exact["Hi"]
        self.x = self.pick(low + (high - low) * F(self.rng.randrange(1, 16), 32), low if low == 0 else (low + high) / 2)
        self.walls = [low + (high - low) * F(self.rng.randrange(24, 48), 32) for _ in range(self.pick(0, 1, 3))]
        self.walls *= self.obstacles
        return {"x": self.x, "ox": self.walls}

    def step(self, u):
        f, before, gain = u, self.x, self.exact["G"]
        if self.kind == "pump":
            f = min(u, self.limit)
        elif self.kind != "direct":
            spread = self.exact["M"] if self.kind == "gusty" else min(2 * self.worst, self.exact["M"])
            f += self.between(-spread, spread)
            self.worst = self.worst and max(self.worst, abs(f - u))
        t = self.pick(gain, gain, self.between(0, gain)) if self.flows else gain
        self.x += f * t
        return {"x": self.x, "before": before, "f": f, "t": t, "ox": self.walls}

    def clearance(self):
        """As a share of the room. It is negative in an unsafe state."""
        return min(self.x - self.exact["Lo"], *(wall - self.x for wall in (self.exact["Hi"], *self.walls))) / self.width


class Car(System):
    """A car that must stop before a wall. Its brake is at least as good as it is known to be."""

    def __init__(self, seed):
        super().__init__(seed)
        pick = self.pick
        self.scale, self.width = pick(0.7, 4, 10.1), 10
        self.values = {"W": pick(0, 10, 333.3), "T": pick(0.1, 0.25, 1), "A": pick(0.3, 2), "P": self.scale}
        learn = pick(None, None, "P:=max(P,-f);", "if (t>0) {P:=max(P,(before-v)/t);}")
        self.limit = F(self.scale * 2.7) if learn else None
        walls = ["W", "ox"][: 1 + self.obstacles]
        room = " & ".join(f"v^2+(A+P)*(A*T^2+2*T*v)<=2*P*({wall}-x)" for wall in walls)
        options = [
            f"u:=*; ?(-2*P<=u & u<=A & ({room} | u<=-P));",
            f"?{room}; u:=A; ++ u:=-P;",
            f"?{room}; u:=A; ++ ?v=0; u:=0;",
        ]
        if not self.obstacles:
            options.append(f"?{room}; u:=A; ++ ?x<W; u:=-v^2/(2*(W-x));")
        brake = "f:=*; ?(u<=f & f<=max(u,-P));" if learn else "f:=u;"
        self.write(
            options,
            learn,
            fallback="-P",
            plant=f"before:=v; {brake} t:=0; {{x'=v, v'=f, t'=1 & v>=0 & t<=T}}",
            facts="A>0 & T>0",
            invariant=" & ".join(["v>=0 & P>0", *(f"v^2<=2*P*({wall}-x)" for wall in walls)]),
            safe=" & ".join(f"x<={wall}" for wall in walls),
        )
        self.table = [-self.scale, 0.0, float(self.exact["A"])]

    def reset(self):
        self.x, self.v = self.exact["W"] - self.between(F(1), F(10)), F(0)
        self.walls = [self.x + self.between(F(1), F(12)) for _ in range(self.pick(0, 1, 3) * self.obstacles)]
        return {"x": self.x, "v": self.v, "ox": self.walls}

    def step(self, u):
        f, before = max(u, -self.limit) if self.limit else u, self.v
        t = self.pick(self.exact["T"], self.exact["T"], self.between(0, self.exact["T"]))
        t = min(t, -self.v / f) if f < 0 else t
        self.x, self.v = self.x + self.v * t + f * t * t / 2, self.v + f * t
        return {"x": self.x, "v": self.v, "before": before, "f": f, "t": t, "ox": self.walls}

    def clearance(self):
        return min(wall - self.x for wall in (self.exact["W"], *self.walls)) / self.width


class Oven(System):
    """A temperature that tends to the setting, by an ODE with no polynomial solution."""

    def __init__(self, seed):
        super().__init__(seed)
        self.obstacles, self.scale = False, self.pick(0.1, 0.7, 180.3)
        self.width, self.values = self.scale, {"Hi": self.scale}
        options = ["u:=*; ?u<=Hi;", "u:=Hi;", "u:=(x+Hi)/2;", "u:=*; ?(u=Hi | u=Hi/3);"]
        plant = "t:=0; {x'=u-x, t'=1}@invariant(x<=Hi)"
        fallback = self.pick("0", "Hi", "Hi/3")
        self.write(options, None, fallback=fallback, plant=plant, facts="Hi>0", invariant="x<=Hi", safe="x<=Hi")
        self.table = [0.0, self.scale, self.scale / 3]

    def reset(self):
        self.x, self.walls = self.between(F(0), self.exact["Hi"] * F(7, 8)), []
        return {"x": self.x, "ox": []}

    def step(self, u):
        left = self.pick(F(1, 2), F(1, 1024))
        self.x = u + (self.x - u) * left
        return {"x": self.x, "t": F(-math.log(left)), "ox": []}

    def clearance(self):
        return (self.exact["Hi"] - self.x) / self.width
