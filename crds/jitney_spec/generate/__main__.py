"""Write the generated files, from the repository's root. With --check, fail if any is out of date."""

import argparse
import sys
from pathlib import Path

import yaml

from jitney_spec.generate.crd import definition, resource_schema
from jitney_spec.generate.openapi import Schema
from jitney_spec.generate.reference import reference
from jitney_spec.resource import GROUP, PLURAL

_NOTICE = "Generated from crds/jitney_spec by `make generate`. Do not edit."


def generated_files() -> dict[Path, str]:
    # A template, since Helm never upgrades what is in a chart's crds/. Kept, since deleting it deletes every model.
    kept = {"helm.sh/resource-policy": "keep", "argocd.argoproj.io/sync-options": "Delete=false,Prune=false"}
    return {
        Path(f"crds/{PLURAL}.{GROUP}.yaml"): _yaml(definition()),
        Path("charts/jitney/templates/crd.yaml"): _yaml(definition(annotations=kept)),
        Path("docs/resource.md"): f"<!-- {_NOTICE} -->\n\n{reference(resource_schema())}",
    }


def _yaml(document: Schema) -> str:
    return f"# {_NOTICE}\n{yaml.safe_dump(document, sort_keys=False, width=110)}"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m jitney_spec.generate", description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing")
    check = parser.parse_args().check

    stale = {path: text for path, text in generated_files().items() if not path.exists() or path.read_text() != text}
    if check and stale:
        sys.exit(f"Out of date: {', '.join(map(str, stale))}. Run `make generate` and commit the result.")
    for path, text in stale.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        print(f"Wrote {path}")


if __name__ == "__main__":
    main()
