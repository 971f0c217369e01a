"""Random models with moving obstacles and hidden variables, in the manner of `random_systems`."""

from fractions import Fraction as F

from tests.shield.random_systems import System


def drive(x, v, a, t):
    """A vehicle that stands once it has stopped."""
    t = min(t, -v / a) if a < 0 else t
    return x + v * t + a * t * t / 2, v + a * t


class Convoy(System):
    """A car behind others that brake at will, appear as near as they may, leave, and are listed in any order."""

    variables = "x, v, u, t, ox, ov, oa"

    def __init__(self, seed):
        super().__init__(seed)
        pick = self.pick
        self.obstacles, self.scale, self.width = False, pick(0.75, 4, 10.5), 10
        self.values = {"T": pick(0.125, 0.25, 1), "A": pick(0.25, 2), "B": self.scale}
        self.for_each, self.hidden = ("ox", "ov", "oa"), pick((), ("oa",), ("oa",))
        self.has_ids, self.origin = pick(False, True), F(pick(0, -40, 333))
        room = "2*B*x+v^2+(A+B)*(A*T^2+2*T*v)<=2*B*ox+ov^2"
        self.write(
            [f"u:=*; ?(-B<=u & u<=A & {room});", f"?{room}; u:=A; ++ ?v=0; u:=0;"],
            None,
            fallback="-B",
            plant="oa:=*; ?(-B<=oa & oa<=A); t:=0; {x'=v, v'=u, ox'=ov, ov'=oa, t'=1 & t<=T & v>=0 & ov>=0}",
            facts="A>0 & B>0 & T>0",
            invariant="v>=0 & ov>=0 & x<=ox & 2*B*x+v^2<=2*B*ox+ov^2",
            safe="x<=ox",
        )
        self.table = [-self.scale, 0.0, float(self.exact["A"])]

    def reset(self):
        self.x, self.v, self.cars, self.number = self.origin, F(0), [], 0
        for _ in range(self.pick(0, 1, 3)):
            self.enter()
        return self.state()

    def enter(self):
        speed, self.number = F(self.rng.randrange(4)), self.number + 1
        least = max(0, (self.v**2 - speed**2) / (2 * self.exact["B"]))
        self.cars.append((self.number, self.x + least + self.between(F(1, 64), F(9)), speed, F(0)))

    def step(self, u):
        t, limits = self.exact["T"], (-self.exact["B"], self.exact["A"])
        self.x, self.v = drive(self.x, self.v, u, t)
        choices = [self.pick(limits[0], self.between(*limits)) for _ in self.cars]
        self.cars = [(n, *drive(x, v, a, t), a) for (n, x, v, _), a in zip(self.cars, choices, strict=True)]
        leaves, enters = self.cars and self.rng.random() < 0.05, len(self.cars) < 5 and self.rng.random() < 0.08
        if leaves:
            self.cars.pop(self.rng.randrange(len(self.cars)))
        if enters and (self.has_ids or not leaves):
            self.enter()
        if self.rng.random() < 0.1:
            self.rng.shuffle(self.cars)
        return self.state() | {"t": t}

    def state(self):
        columns = {name: [car[i] for car in self.cars] for i, name in enumerate(("obstacle_ids", "ox", "ov", "oa"))}
        return {"x": self.x, "v": self.v} | {k: c for k, c in columns.items() if self.has_ids or k != "obstacle_ids"}

    def clearance(self):
        return min([x - self.x for _, x, _, _ in self.cars], default=self.width) / self.width


class Hill(System):
    """A train on a slope that nobody knows. It learns a bound from an accelerometer, which may be off by E."""

    variables = "x, v, u, t, f, d, P"

    def __init__(self, seed):
        super().__init__(seed)
        pick = self.pick
        self.obstacles, self.scale, self.width = False, pick(1, 4), 10
        self.values = {"W": pick(0, 333.3), "T": pick(0.25, 1), "A": 0.5, "B": self.scale, "E": pick(0, 0, 0.125)}
        self.values["P"], self.slope = 0.75 * self.scale, F(pick(-0.25, 0, 0.1, 0.5) * self.scale)
        sensor = pick("f:=*; ?(G-E<=f & f<=G+E);", "f:=*; ?abs(f-G)<=E;", "d:=*; ?(-E<=d & d<=E); f:=G+d;")
        self.hidden = ("G", "d") if "d:=*" in sensor else ("G",)
        room = "v^2+(A+B)*(max(A+P,0)*T^2+2*T*v)<=2*(B-P)*(W-x)"
        self.write(
            [f"u:=*; ?(-B<=u & u<=A & {room});", f"?{room}; u:=A;"],
            pick("P:=min(P,f+E);", "if (f+E<P) {P:=f+E;}"),
            fallback="-B",
            plant=f"{sensor} t:=0; {{x'=v, v'=u+G, t'=1 & t<=T & v>=0}}",
            facts="A>0 & B>0 & T>0 & E>=0",
            invariant="v>=0 & G<=P & P<B & v^2<=2*(B-P)*(W-x)",
            safe="x<=W",
        )
        self.table = [-self.scale, 0.0, 0.5]

    def reset(self):
        self.x, self.v = self.exact["W"] - self.between(F(1), F(10)), F(0)
        return {"x": self.x, "v": self.v}

    def step(self, u):
        self.x, self.v = drive(self.x, self.v, u + self.slope, self.exact["T"])
        felt = self.slope + self.between(-self.exact["E"], self.exact["E"])
        return {"x": self.x, "v": self.v, "f": felt, "t": self.exact["T"]}

    def clearance(self):
        return (self.exact["W"] - self.x) / self.width

    def is_borne_out(self, shield):
        low, high = shield.estimates["G"]
        return low <= self.slope <= high and self.slope <= shield.parameters["P"]


class Fog(System):
    """A level that is known only through a gauge, with a flow that is disturbed by something unmeasured."""

    variables = "x, u, t, f, m"

    def __init__(self, seed):
        super().__init__(seed)
        pick = self.pick
        self.obstacles, self.scale = False, pick(0.1, 7.7)
        self.width, self.hidden = self.scale, ("x", "f")
        self.values = {"Hi": pick(0, 1000.1), "D": self.scale / 64, "M": self.scale / 32}
        near = pick("abs(m-x)<=D", "(m-x)^2<=D^2", "x-D<=m & m<=x+D")
        move = pick("x:=x+u+f;", "t:=0; {x'=u+f, t'=1 & t<=1}")
        self.write(
            ["u:=*; ?m+D+u+M<=Hi;", "u:=*; ?(u>=-M & m+D+u+M<=Hi);"],
            None,
            fallback="-M",
            plant=f"f:=*; ?abs(f)<=M; {move} m:=*; ?({near});",
            facts="D>=0 & M>=0",
            invariant=f"x<=Hi & {near}",
            safe="x<=Hi",
        )
        self.table = [-self.values["M"], 0.0, self.scale / 50]

    def reset(self):
        self.x = self.exact["Hi"] - self.between(F(self.scale) / 8, F(self.scale))
        return self.state()

    def step(self, u):
        self.x += u + self.between(-self.exact["M"], self.exact["M"])
        return self.state()

    def state(self):
        return {"m": self.x + self.between(-self.exact["D"], self.exact["D"]), "t": F(1)}

    def clearance(self):
        return (self.exact["Hi"] - self.x) / self.width
