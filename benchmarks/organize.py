"""The share of 2,000 generated tags that `organize` puts in exactly the right asset."""

import random
import time
from collections import defaultdict
from collections.abc import Mapping
from itertools import product

import numpy as np
from scipy.signal import lfilter

from benchmarks.harness import create_parser, print_table
from monitor.model.readings import DEFAULT_ASSET, Readings
from monitor.model.times import SECOND
from monitor.sources.tags.proposal import create_proposal
from monitor.sources.tags.sample import TagSample

TAG_COUNT, ROW_COUNT = 2000, 2000
TUNED_STYLES = (
    "B{area}_{kind}{number}_{part}{quantity}",
    "Site.Area{area}.{kind}-{number:02}.{part}.{quantity}",
    "plant/line {area}/{kind} {number}/{part} {quantity}",
    "B{area}{kind}{number}{part}{quantity}",
    "B{area}_{kind}_{letter}_{part}_{quantity}",
    "{part}{quantity}_B{area}_{kind}{number}",
    "{area:02}-{kind}-{number:03}:{part}_{quantity}.PV",
    "{kind}{area}{letter}_{part}{quantity}",
    "{quantity}.{part}.{kind}-{area}-{number}",
    "B{area}_{part}{quantity}_{kind}{number}",
    "AI{serial:05}",
    "ns=2;s=Line{area}.{kind}{number}.{part}{quantity}",
    r"\\PI01\{wing}\{kind}-{number}\{part} {quantity}",
    "{wing}_{kind}{number}_{part}{quantity}_PV",
    "{part} {quantity} ({kind} {area}.{number})",
    "{area}{kind}{number:02}-{part}-{quantity}",
    "[default]Hall{area}/{kind}#{number}/{part}_{quantity}/Value",
    "PV_{quantity}_{part}@{kind}{area}{letter}",
    "{quantity}-{area}{number:02}-{part}",
    "{area}{number:02}_{kind}_{part}_{quantity}",
    "{kind}{number}_{wing}_{part}{quantity}",
    "site_{area}_unit_{number}_{quantity}_{part}_avg",
    "Tag_{serial}.Value",
    "{quantity}_{kind}{area}{letter}_{part}",
    "{part}.{kind}-{area}-{number}.{quantity}",
    "{kind}{number}/{wing}/{part}/{quantity}",
    "{kind}{number}{wing}{part}{quantity}",
    "{part}{quantity}_{kind}{number}_{wing}",
    "{kind} {number} {part} {quantity} ({wing})",
    "{quantity}{area}{number:02}{part}",
    "{wing}.{quantity}.{kind}{number}.{part}",
    "{quantity}:{area}:{number}:{part}.PV",
    "{kind}_{letter}_{wing}_{quantity}_{part}",
    "site/{part}/{wing}/{kind}{number}/{quantity}",
    "{part}-{area}{number:02}-{quantity}",
    "L{area}_{quantity}_{kind}{number}_{part}",
    "{kind}-{number:02}-{wing} {part} {quantity}",
)
HELD_OUT_STYLES = (
    "{quantity} {part} - {wing} {kind} {number}",
    "{kind}{number}.{quantity}.{part}.{wing}",
    "Plant/{quantity}/{area}/{kind}_{number}/{part}",
    "{part}_{wing}{kind}{number}_{quantity}",
    "{number:03}{kind}_{wing}:{part}{quantity}",
    "{quantity}[{area}][{number}].{part}",
    "{wing}-{part}-{quantity}-{kind}{letter}",
    "{part} of {kind} {area}{letter}: {quantity}",
    "{quantity}_{part}_{area}{number:02}_PV",
    "{kind}#{number}@{wing}/{quantity}/{part}",
    "U{area}.{part}.{kind}{number:02}.{quantity}.Value",
    "{quantity}{kind}{area}{number:02}{part}",
)
# Parts and quantities. The last of these vocabularies was not tuned on.
VOCABULARIES = (
    (
        ("Supply", "Return", "Motor", "Oil", "Zone1", "Zone2"),
        ("Temp", "Pressure", "Flow", "Speed", "Current"),
    ),
    (("SupplyAir", "RA", "Fan", "Comp1Disch", "", "Brg2"), ("Temp", "DP", "kW", "SpeedFb", "Pct")),
    (
        ("Vorlauf", "Lager1", "Lager2", "Kühler Ein", "MOT", "Getriebe"),
        ("Druck", "Tmp", "Drehzahl", "RMS", "Ist_Wert"),
    ),
)
WINGS = ("North", "South", "East", "West", "Annex", "Tower", "Depot", "Lab", "Dock", "Yard")
WEATHER_SHARE, NOISE = 0.3, 0.3


def generate_site(
    style: str, seed: int = 0, tag_count: int = TAG_COUNT, vocabulary: int = 0
) -> dict[str, int]:
    """Return the index of each tag's asset."""
    rng, assets = random.Random(seed), dict[str, int]()
    points = [
        {"part": part, "quantity": quantity}
        for part, quantity in product(*VOCABULARIES[vocabulary])
    ]
    serials = rng.sample(range(100_000), tag_count + len(points))
    for index in range(tag_count):
        kind, (area, number) = rng.choice(("RTU", "AHU", "Pump")), divmod(index, 20)
        names = {"area": area, "kind": kind, "number": number, "letter": chr(65 + number)}
        for point in rng.sample(points, rng.randint(5, 20)):
            fields = names | point | {"serial": serials.pop(), "wing": WINGS[area % len(WINGS)]}
            assets[style.format(**fields)] = index
        if len(assets) >= tag_count:
            break
    return assets


def generate_readings(assets: Mapping[str, int], row_count: int = ROW_COUNT) -> Readings:
    """Each asset has a load of its own, and all share the weather."""
    rng, indexes = np.random.default_rng(0), np.array(list(assets.values()))
    shocks = rng.normal(size=(row_count, indexes.max() + 2))
    causes = lfilter([np.sqrt(1 - 0.98**2)], [1, -0.98], shocks, axis=0)
    table = causes[:, indexes] + WEATHER_SHARE * causes[:, -1:]
    table += rng.normal(0, NOISE, table.shape)
    table = table * rng.uniform(-5, 5, len(indexes)) + 100
    return Readings.from_table(
        DEFAULT_ASSET, list(assets), np.arange(row_count) * 60 * SECOND, table
    )


def measure_accuracy(assets: Mapping[str, int], proposed: Mapping[str, str]) -> float:
    """A tag counts only if its proposed asset has exactly the tags of its true one."""
    expected_groups, groups = defaultdict(set), defaultdict(set)
    for tag, index in assets.items():
        expected_groups[index].add(tag)
        groups[proposed.get(tag)].add(tag)
    return sum(len(tags) for tags in groups.values() if tags in expected_groups.values()) / len(
        assets
    )


def measure_style(style: str, vocabulary: int) -> tuple[float, float]:
    """Return the accuracy and the CPU seconds."""
    assets, sample = generate_site(style, 1, vocabulary=vocabulary), TagSample()
    readings, start_time = generate_readings(assets), time.process_time()
    sample.add_readings(readings)
    proposal = create_proposal(sample)
    seconds = time.process_time() - start_time
    pairs = zip(proposal.tags, proposal.targets, strict=True)
    return measure_accuracy(assets, {tag: asset for tag, (asset, _) in pairs}), seconds


def main() -> None:
    styles = HELD_OUT_STYLES
    if not create_parser(__doc__).parse_args().quick:
        styles += TUNED_STYLES
    rows = []
    for style in styles:
        accuracies, seconds = zip(*(measure_style(style, index) for index in range(3)), strict=True)
        example, is_tuned = list(generate_site(style))[-1], "yes" if style in TUNED_STYLES else "no"
        rows.append((example, is_tuned, *map("{:.1%}".format, accuracies), max(seconds)))
    header = ("Example", "Tuned on", "Words", "Abbreviations", "German", "CPU seconds")
    print_table("Tags in the right asset, by vocabulary", header, rows)


if __name__ == "__main__":
    main()
