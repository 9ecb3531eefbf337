import json

import matplotlib

from support import ROOT

QUICK = "swnet: {crop: 128, flips: false, light: null, training: {pretrained: false, steps: 60, encoder_rate: 2.0e-3}}"


def test_the_notebooks_run_in_turn(tmp_path, monkeypatch):
    (local := tmp_path / "notebooks/conf/local").mkdir(parents=True)
    (local / "parameters.yml").write_text(QUICK)
    monkeypatch.chdir(tmp_path / "notebooks")
    matplotlib.use("agg")
    names = {"look_at_a_data_set": {}, "train_and_read_the_errors": {}, "from_flight_to_prescription": {}}
    assert set(names) == {path.stem for path in ROOT.glob("notebooks/*.ipynb")}
    for notebook, own in names.items():
        for cell in json.loads((ROOT / f"notebooks/{notebook}.ipynb").read_bytes())["cells"]:
            if cell["cell_type"] == "code":
                exec("".join(cell["source"]), own)
    looked, trained, flown = names.values()
    assert looked["counts"].groupby("split").size().to_dict() == {"train": 18, "val": 6, "test": 6}
    assert len(trained["errors"]) == 6
    assert set(flown["zones"]["RATE"]) == {0, 200}
