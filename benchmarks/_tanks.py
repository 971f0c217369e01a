"""A model of any size."""


def tanks(count):
    """`count` tanks in one model, with three variables each."""

    def each(text, glue=" "):
        return glue.join(text.replace("#", str(index)) for index in range(count))

    safe = each("h#<=1", " & ")
    return f"""Theorem "Tanks" Definitions import kyx.math.min;
      HP ctrl ::= {{ {each("u#:=*; ?(-1<=u# & u#<=1 & h#+u#<=1);")} }}; HP fallback ::= {{ {each("u#:=0;")} }};
      HP plant ::= {{ {each("f#:=*; ?(min(u#,0)<=f# & f#<=u#);")} t:=0; {{{each("h#'=f#", ", ")}, t'=1 & t<=1}} }};
    End. ProgramVariables Real t, {each("h#, u#, f#", ", ")}; End.
    Problem {safe} -> [{{ {{ctrl; ++ fallback;}} plant; }}*@invariant({safe})] ({safe}) End. End."""
