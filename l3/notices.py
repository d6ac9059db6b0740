"""What l3 decided for the user in making a checkpoint, and so must tell them. Free of torch."""

from l3.data.values import Scales
from l3.imported.spec import Imported
from l3.manifest import IMPORTED, Manifest


def notices(manifest: Manifest) -> list[str]:
    if IMPORTED in manifest.built_with:
        spec = Imported.model_validate(manifest.built_with[IMPORTED])
        otherwise = "If the model was trained otherwise, import it with those."
        return [f"Images are {spec.pixels}. {otherwise}", *spec.notes]
    angles = manifest.settings.get("angles", {})
    if not (unstated := [name for name, turn in angles.items() if turn is None]):
        return []
    turns = Scales(manifest.labels, angles).turns
    units = {name: "degrees" if turns[name] == 360 else "radians" for name in unstated}
    return [f"The angle {name} is taken to be in {unit}." for name, unit in units.items()]
