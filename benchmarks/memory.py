"""Peak memory of `swnet` on cwfid and on ten times as many images. usage: memory.py OUTPUT"""

import shutil

import cv2

from yardsticks import kedro, main, shared


def memory(output):
    """Each copy is saved at another JPEG quality, so that it is decoded and stored on its own."""
    cwfid, short = (
        shared("data/cwfid"),
        {"training.steps": 60, "training.validations": 1, "flips": False, "light": "null"},
    )
    for times in (1, 10):
        source = output / f"cwfid-{times}"
        for path in cwfid.glob("*/*/*"):
            (folder := source / path.parent.relative_to(cwfid)).mkdir(parents=True, exist_ok=True)
            pixels = cv2.imread(path, cv2.IMREAD_UNCHANGED)
            for copy in range(times):
                quality = [cv2.IMWRITE_JPEG_QUALITY, 95 - copy] * (path.suffix == ".jpg")
                cv2.imwrite(folder / f"copy{copy}-{path.name}", pixels, quality)
        shutil.copy(cwfid / "dataset.yml", source)
        run = kedro(
            "swnet", source=source, output=output / "runs", **{f"swnet.{key}": value for key, value in short.items()}
        )
        print(f"{times} × cwfid: {run['gigabytes']:.2f} GB, {run['seconds']:.0f} s")


if __name__ == "__main__":
    main(memory)
