from rosenblatt.perceptron.pocket import Pocket


def test_pocket_keeps_latest_model_with_lowest_error():
    pocket = Pocket()
    assert pocket.model is None
    for model, error in [("first", 0.4), ("second", 0.2), ("third", 0.2), ("fourth", 0.3)]:
        pocket.update(model, error)
    assert (pocket.model, pocket.error) == ("third", 0.2)
