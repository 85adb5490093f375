"""Fit a model on TRAIN and predict a number for each bag of NEW. Without NEW, cross-validate TRAIN."""

import argparse

from fpduck.cli import predicting
from fpduck.cli.predicting import run as run


def add_arguments(parser: argparse.ArgumentParser) -> None:
    predicting.add_arguments(parser, "target")
    parser.add_argument(
        "--coverage", type=float, metavar="SHARE", help="of true values between low and high (default: 0.9)"
    )
