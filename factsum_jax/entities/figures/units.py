"""Lists the units of measure and the currency symbols that figures are written with.

A units library would read "in", "a" and "are" as units, so these are the ones that prose uses.
"""

from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple


class Unit(NamedTuple):
    label: str
    dimension: str  # Units of one dimension convert to each other. A currency is a dimension.
    size: Decimal = Decimal(1)
    variety: str = ""  # Such as "CAD" for a dollar. An empty one matches any.


def _sized(label: str, dimension: str, table: str) -> Iterator[tuple[str, Unit]]:
    """Reads entries such as "1000 km kilometre*", in which a star is an optional plural.

    An underscore is a space, and "metre" and "litre" may be spelled in the American way.
    """
    for entry in table.split(";"):
        size, *names = entry.split()
        for name in names:
            american = name.replace("metre", "meter").replace("litre", "liter")
            for form in {s.replace("*", end) for s in (name, american) for end in ("", "s")}:
                yield form.replace("_", " "), Unit(label, dimension, Decimal(size))


_MEASURES = {
    "mass": """1e-9 ng nanogram*; 1e-6 mcg μg ug microgram*; 1e-3 mg mgs milligram*;
        1 g gm gram* gramme*; 1e3 kg kgs kilo* kilogram*; 1e6 t tonne* ton* metric_ton*;
        28.35 oz ounce*; 453.59 lb lbs pound*; 6350.3 stone""",
    "length": """1e-9 nm nanometre*; 1e-6 μm micron* micrometre*; 1e-3 mm millimetre*;
        0.01 cm centimetre*; 1 m metre*; 1e3 km kms kilometre*; 0.0254 inch inches;
        0.3048 ft foot feet; 0.9144 yd yds yard*; 1609.344 mi mile*; 1852 nautical_mile*""",
    "area": """1 m² sqm sq_m square_metre*; 1e6 km² sq_km square_km square_kilometre*;
        1e4 ha hectare*; 0.092903 ft² sq_ft square_foot square_feet;
        2589988 sq_mile* square_mile*; 4046.86 acre*""",
    "volume": """1e-6 μl microlitre*; 1e-3 ml cc millilitre*; 0.1 dl decilitre*; 1 l litre*;
        0.005 tsp teaspoon*; 0.015 tbsp tablespoon*; 3.785 gal gallon*; 158.99 bbl barrel*;
        1e3 m³ cubic_metre*""",
    "speed": """1 kph kmh km/h km_per_hour kilometre*_per_hour kilometre*_an_hour; 1.852 knot*;
        1.609344 mph mile*_per_hour mile*_an_hour""",
    "power": "1 watt*; 1e3 kw kilowatt*; 1e6 mw megawatt*; 1e9 gw gigawatt*",
    "energy": """1 kwh kilowatt_hour*; 1e3 mwh megawatt_hour*; 1e6 gwh gigawatt_hour*;
        1e9 twh terawatt_hour*""",
    "data": "1 kb kilobyte*; 1e3 mb megabyte*; 1e6 gb gigabyte*; 1e9 tb terabyte*",
    "frequency": "1 hz hertz; 1e3 khz; 1e6 mhz megahertz; 1e9 ghz gigahertz",
    "substance": "1e-9 nmol; 1e-6 μmol umol micromole*; 1e-3 mmol millimole*; 1 mol",
    "equivalent": "1 meq milliequivalent*",
    "pressure": "1 mmhg mm_hg millimetre*_of_mercury; 51.715 psi",
    "degree": "1 ° degree* deg",
}
_DAY = 86_400
_SHORT_TIMES = "0.001 ms millisecond*; 1 sec* second*; 60 min* minute*; 3600 h hr* hour*"
_LONG_TIMES = f"""{_DAY} day* night*; {7 * _DAY} wk* week*; {14 * _DAY} fortnight*;
    {30.4375 * _DAY} mo mos mth* month*; {365.25 * _DAY} yr* year* yo y/o; {3652.5 * _DAY} decade*;
    {36525 * _DAY} century centuries"""
_PERCENT = """1 % percent per_cent pct pc percentage_point* pp;
    0.01 bp bps basis_point*"""
_TEMPERATURES = {"celsius": "c celsius centigrade", "fahrenheit": "f fahrenheit"}

YEAR = Decimal(365.25 * _DAY)  # In seconds, as every duration is.
SHARE = Unit("PERCENT", "percent")

# Units that follow a number. A name that is listed twice, such as "pound", has both meanings.
UNITS = [
    *_sized("MONEY", "pound", "1 pound* quid sterling; 0.01 p pence penny"),
    *_sized("MONEY", "dollar", "1 buck*; 0.01 ¢ cent*"),
    *_sized("MONEY", "euro", "0.01 cent*"),
    *(pair for name, table in _MEASURES.items() for pair in _sized("QUANTITY", name, table)),
    *_sized("DATE", "duration", _LONG_TIMES),
    *_sized("TIME", "duration", _SHORT_TIMES),
    *_sized("PERCENT", "percent", _PERCENT),
    *(
        (f"{degree}{name}", Unit("QUANTITY", "degree", variety=scale))
        for scale, names in _TEMPERATURES.items()
        for name in names.split()
        for degree in ("", "°", "degree ", "degrees ")
    ),
]

# These may come before a number or after it.
SYMBOLS = {
    symbol: Unit("MONEY", name)
    for name, symbols in {
        "dollar": "$",
        "pound": "£",
        "euro": "€",
        "yen": "¥",
        "rupee": "₹ rs rs.",
        "ruble": "₽",
        "won": "₩",
        "yuan": "rmb",
    }.items()
    for symbol in symbols.split()
}
SYMBOLS |= {
    f"{letters}$": Unit("MONEY", "dollar", variety=code)
    for code, forms in {"USD": "us", "CAD": "c ca", "AUD": "a au", "NZD": "nz", "HKD": "hk"}.items()
    for letters in forms.split()
}
