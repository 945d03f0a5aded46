"""Fits a density to a table, prints how good it is, and draws it in density.png."""

import argparse
import sys

import matplotlib.pyplot as plt
import numpy as np

import tsnn_lab as tl


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", nargs="?", help="by default, the places of US postal codes")
    parser.add_argument("columns", nargs="*", help="by default, all the numeric ones")
    options = parser.parse_args()
    table = tl.read_table(options.table) if options.table else tl.datasets.load("zipcodes")
    is_test = np.random.default_rng(0).random(len(table)) < 0.2

    flow = tl.SplineFlow().fit(table[~is_test], columns=options.columns or None, missing="drop")
    print(f"Fitted on {flow.config['device']} in {flow.history.seconds:.1f} s.\n")
    print(flow.evaluate(table[is_test], missing="drop"))
    flow.plot()
    plt.savefig("density.png", dpi=150)
    print("\nThe picture is in density.png.")


if __name__ == "__main__":
    try:
        main()
    except (tl.InputError, tl.DeviceError) as error:
        sys.exit(str(error))
