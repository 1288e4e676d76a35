import pytest
from matplotlib.figure import Figure
from PIL import Image

from rosenblatt import Unit, animate, pla, report


@pytest.fixture(scope="module")
def animation():
    """Return the animation of a run with three updates, all on the point (1, 1)."""
    return animate(pla([[-4, -4], [1, 1], [4, 4]], [0, 1, 1], Unit([3, 4], -10), rate=0.4))


def test_first_frame_shows_old_boundary_misclassified_point_and_new_boundary(animation):
    ax = animation.draw(animation.steps[0], Figure().subplots())
    artists = {artist.get_label(): artist for artist in [*ax.lines, *ax.collections]}
    assert artists["line before"].get_xydata() @ [3, 4] == pytest.approx([10, 10])
    assert artists["wrong point"].get_offsets().tolist() == [[1, 1]]
    assert artists["line after"].get_xydata() @ [3.4, 4.4] == pytest.approx([9.6, 9.6])


def test_gif_has_one_frame_per_update(animation, tmp_path):
    animation.save(tmp_path / "run.gif")
    with Image.open(tmp_path / "run.gif") as gif:
        assert gif.n_frames == 3


def test_long_run_is_sampled_including_first_and_last_update():
    animation = animate(pla([[0], [0]], [0, 1], pick="random", max_updates=900), max_frames=12)
    assert (len(animation.steps), animation.steps[0], animation.steps[-1]) == (12, 1, 900)
    assert "12 updates shown" in animation.draw(1, Figure().subplots()).get_title("left")


def test_frame_shows_scores_with_three_inputs():
    ax = animate(pla([[1, 2, 3], [-1, 0, 0]], [1, 0])).draw(1, Figure().subplots())
    assert [collection.get_offsets().tolist() for collection in ax.collections[:2]] == [[[1, 0]], [[0, 15]]]


def test_run_without_updates_has_one_frame(tmp_path):
    animate(pla([[1, 1]], [1], Unit([1, 1]))).save(tmp_path / "run.gif")
    with Image.open(tmp_path / "run.gif") as gif:
        assert gif.n_frames == 1


def test_cycle_is_animated_once_and_named_in_title():
    animation = animate(pla([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]))
    assert animation.steps == (1, 2, 3, 4)
    title = animation.draw(4, Figure().subplots()).get_title("left")
    assert title.endswith("a cycle of 4 updates, back at the start")


def test_small_run_shows_every_boundary_and_update_vectors():
    animation = animate(pla([[3, 3], [4, 3], [1, 1]], [1, 1, -1]))
    frames = [animation.draw(step, Figure().subplots()) for step in animation.steps]
    has_boundary = ["line after" in ax.get_legend_handles_labels()[1] for ax in frames]
    assert has_boundary == [True, True, True, False, True, True, True]  # The weights are zero at step 4.
    arrows = [(arrow.xyann, arrow.xy) for arrow in frames[1].texts]
    assert arrows == [((0, 0), (3, 3)), ((3, 3), (2, 2)), ((0, 0), (2, 2))]
    (hatched_region,) = [patch for patch in frames[1].patches if patch.get_hatch()]
    assert hatched_region.get_path().contains_point((1, 1))


@pytest.mark.parametrize("input_count", [1, 2, 3])
@pytest.mark.parametrize("pick", ["cycle", "all"])
def test_multiclass_frame_lists_all_classes_in_legend(input_count, pick):
    X = [row[:input_count] for row in [[1, 1, 0], [-1, 2, 1], [0, -2, 1]]]
    ax = animate(pla(X, list("abc"), pick=pick)).draw(1, Figure().subplots())
    assert ax.get_legend_handles_labels()[1][:3] == ["a", "b", "c"]


def test_html_output_equals_run_report(animation, tmp_path):
    animation.save(tmp_path / "run.html")
    assert (tmp_path / "run.html").read_text("utf-8") == report(animation.run).html
