"""Fit a model on TRAIN and predict the class of each bag of NEW. Without NEW, cross-validate TRAIN."""

import argparse

from fpduck.cli import predicting
from fpduck.cli.predicting import run as run


def add_arguments(parser: argparse.ArgumentParser) -> None:
    predicting.add_arguments(parser, "label")
    parser.add_argument("--positive", metavar="CLASS", help="also give the probability of this class")
