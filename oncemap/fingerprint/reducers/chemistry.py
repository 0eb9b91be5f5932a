"""RDKit, whose pickle of a molecule leaves out its properties and rounds its coordinates."""

from typing import Any

from oncemap.fingerprint.reducers.parts import Content, without


def as_bytes(molecule: Any) -> bytes:
    """All of a molecule but what RDKit computes and keeps as it goes."""
    from rdkit.Chem import PropertyPickleOptions as Options  # type: ignore[import-not-found,unused-ignore]

    wanted = Options.MolProps | Options.AtomProps | Options.BondProps | Options.PrivateProps | Options.CoordsAsDouble
    return molecule.ToBinary(wanted)  # type: ignore[no-any-return]


REDUCERS = {"rdkit.Mol": lambda molecule: without(molecule, (), molecule=Content(lambda: as_bytes(molecule)))}
