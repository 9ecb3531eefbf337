import json

from support import ROOT


def test_the_notebook_runs(tmp_path, monkeypatch):
    (tmp_path / "notebooks").mkdir()
    monkeypatch.chdir(tmp_path / "notebooks")
    names = {}
    for cell in json.loads((ROOT / "notebooks/look_at_a_data_set.ipynb").read_bytes())["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)
    assert names["counts"].groupby("split").size().to_dict() == {"train": 18, "val": 6, "test": 6}
