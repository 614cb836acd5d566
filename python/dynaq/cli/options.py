"""`dynaq options`: an option position's figures and payoff."""

import re
from typing import TYPE_CHECKING, Annotated, Any

import typer

import dynaq as dq
from dynaq._checks import real_number
from dynaq.cli import output, pictures
from dynaq.cli.strategy import AsJson

if TYPE_CHECKING:
    from dynaq.finance.options import Position

_NUMBER = r"(?:\d+(?:\.\d*)?|\.\d+)"
_LEG = re.compile(
    rf"(?P<verb>buy|write|sell) (?:(?P<count>{_NUMBER}) )?"
    rf"(?:(?P<kind>call|put)s? (?P<strike>{_NUMBER})|stock|shares?) at (?P<price>{_NUMBER})"
)
_EXAMPLES = "'buy call 105 at 7.16', 'write 2 puts 110 at 2.73' or 'buy 100 shares at 109'"


def options(
    legs: Annotated[list[str], typer.Argument(metavar="LEG...", help=f"Such as {_EXAMPLES}.")],
    price: Annotated[
        float | None, typer.Option(help="The stock's price now, for each option's time value.")
    ] = None,
    plot: pictures.Plot = None,
    as_json: AsJson = False,
) -> None:
    """Show what a position costs, can gain and can lose at expiry, at 100 shares a contract."""
    output.check_destinations([plot])
    position = sum(map(_parse_leg, legs), dq.options.Position(()))
    values = [] if price is None else _values(position, real_number("--price", price, low=0))
    if as_json:
        names = ("cost", "max_gain", "max_loss", "break_evens")
        figures = {name: getattr(position, name) for name in names}
        output.print_json({"legs": list(map(str, position.legs)), **figures, "values": values})
    else:
        print(position)
        if values:
            rows = [
                (leg, f"{intrinsic:.2f}", f"{time:.2f}", side)
                for leg, intrinsic, time, side in map(dict.values, values)
            ]
            output.say()
            output.print_table(
                (f"At {price:g}", "Intrinsic value", "Time value", "Moneyness"), rows
            )
    if plot:
        pictures.save(position.plot(), plot)


def _parse_leg(text: str) -> "Position":
    words = text.lower().replace("@", " at ").split()
    if not (leg := _LEG.fullmatch(" ".join(words))):
        raise ValueError(f"{text!r} is not a leg; write each in quotes, such as {_EXAMPLES}")
    count = [float(leg["count"])] if leg["count"] else []
    if leg["kind"]:
        make = dq.options.call if leg["kind"] == "call" else dq.options.put
        bought = make(float(leg["strike"]), float(leg["price"]), *count)
    else:
        bought = dq.options.stock(float(leg["price"]), *count)
    return bought if leg["verb"] == "buy" else -bought


def _values(position: "Position", price: float) -> list[dict[str, Any]]:
    return [
        {
            "leg": str(leg),
            "intrinsic_value": dq.options.intrinsic_value(leg.kind, leg.strike, price),
            "time_value": dq.options.time_value(leg.kind, leg.strike, price, leg.premium),
            "moneyness": dq.options.moneyness(leg.kind, leg.strike, price),
        }
        for leg in position.legs
        if leg.kind != "stock"
    ]
