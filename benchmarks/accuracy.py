"""`swnet`'s test scores on the real sets. usage: accuracy.py OUTPUT [cwfid] [potato] [weednet] [tables]"""

from yardsticks import kedro, main, newest_model, shared


def by_default(output, data):
    run = kedro("swnet", source=shared(f"data/{data}"), output=output / data)
    card = newest_model(output / data, "model").card
    for quality, scores in (("best", run["metrics"]["test"]), ("fast", run["metrics"]["fast"]["test"])):
        (low, high), network = scores["weed_iou_interval"], card.networks[quality]
        print(
            f"{data}, {quality} ({network.architecture.kind}, flips {network.flips}): "
            f"weed IoU {scores['weed_iou']:.3f} ({low:.3f} to {high:.3f}), "
            f"mIoU {scores['miou']:.3f}, weeds found {scores['weeds_found']:.3f}"
        )
    print(f"{data}: {run['seconds'] / 60:.1f} minutes in all; the model is {run['Model']}")


def cwfid(output):
    by_default(output, "cwfid")


def potato(output):
    by_default(output, "potato-uav")


def weednet(output):
    by_default(output, "weednet")


def tables(output):
    """The paper's tables. Each arm predicts in one pass."""
    run = kedro("swnet_ablation", source=shared("data/cwfid"), output=output / "tables", **{"swnet.flips": False})
    for arm, scores in run["metrics"]["test"].items():
        print(arm, {key: round(scores[key], 3) for key in ("weed_iou", "s", "weighted_f", "mae", "mean_e", "steps")})


if __name__ == "__main__":
    main(cwfid, potato, weednet, tables)
