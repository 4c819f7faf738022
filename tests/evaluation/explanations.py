"""Whether `perfkit explain` names the right cause first, for five faults planted in a real model.

python tests/evaluation/explanations.py [FAULT...] [--store DIR]
"""

import argparse
import tempfile
from pathlib import Path

import perfkit

FAULTS = {
    "vectorisation": {"target_options": {"cpp.simdlen": 1}},
    **{name: {"target_env": {"PERFKIT_FAULT": name}} for name in ("graph_break", "fallback", "copy", "recompilation")},
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("faults", nargs="*", default=list(FAULTS))
    parser.add_argument("--store", help="keep the runs there, for `perfkit report`")
    arguments = parser.parse_args()
    workload = f"{Path(__file__).with_name('faults.py')}:resnet18"
    with tempfile.TemporaryDirectory() as scratch:
        for fault in arguments.faults:
            options = {"threads": "single", "compiles": 0, "store": arguments.store or scratch, "quiet": True}
            found = perfkit.explain(workload, **options, **FAULTS[fault]).diagnosis.conclusion
            print(f"{fault}: {'right' if found.kind == fault else 'WRONG'}. {found.text}", flush=True)


if __name__ == "__main__":
    main()
