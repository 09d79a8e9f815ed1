"""Plots draw_plot the expected values and labels, and ``--plot`` does not change any result."""

import io
import shutil
from types import SimpleNamespace
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from helpers import DATA
from helpers.audio_files import write_audio
from helpers.cli import invoke_cli, invoke_cli_json
from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.image import imread

import omnipulse as op
from omnipulse import plots
from omnipulse.plots.style import FALLBACK_FONTS
from omnipulse.similarity import fingerprints

KICK, SNARE = DATA / "bd_haus.flac", DATA / "drum_snare_hard.flac"
KICKS = sorted(DATA.glob("bd_*"))


@pytest.fixture
def ax():
    return Figure().add_subplot()


def get_tick_labels(axis):
    return [text.get_text() for text in axis.get_ticklabels()]


def make_play(track, start, end, *, query="radio.mp3", title=None, artist=None):
    times = {"query_start": start, "query_end": end}
    return SimpleNamespace(query=query, track=track, score=0.8, title=title, artist=artist, **times)


def test_scalogram_axes_are_seconds_and_hertz(ax):
    t = np.arange(32_000) / 16_000
    tone_burst = np.exp(-(((t - 1.5) / 0.05) ** 2)) * np.sin(2 * np.pi * 1_000 * t)
    mesh = plots.scalogram(op.fingerprint(tone_burst, sample_rate=16_000), ax).collections[0]
    row, column = np.unravel_index(mesh.get_array().argmax(), mesh.get_array().shape)
    seconds, hertz = mesh.get_coordinates()[row : row + 2, column : column + 2].mean(axis=(0, 1))
    assert seconds == pytest.approx(1.5, abs=0.02)
    assert hertz == pytest.approx(1_000, rel=0.06)  # half a band


def test_excerpt_ticks_show_source_times(ax):
    noise = np.random.default_rng(0).normal(size=200 * 4_000)
    settings = op.Settings(sample_rate=4_000, J=6, Q=2, T=128)
    plots.scalogram(op.fingerprint(noise, sample_rate=4_000, settings=settings), ax)
    assert 120 < float(get_tick_labels(ax.xaxis)[-1]) < 200


@pytest.mark.parametrize("weights", [None, [1, 1, 3]])
def test_transport_line_cost_equals_distance(ax, weights):
    rng, metric = np.random.default_rng(0), op.SlicedWasserstein(4, 1)
    a, b = op.PointCloud(rng.normal(size=(3, 4)), weights), rng.normal(size=(10, 4))
    lines = np.array(plots.shadows(a, b, metric.directions[0], ax).collections[-1].get_segments())
    assert np.abs(lines[:, 0, 0] - lines[:, 1, 0]).mean() == pytest.approx(metric.distance(a, b))


@pytest.mark.parametrize("options", [{}, {"p": 1}, {"quantiles": None}, {"cloud": "coefficients"}])
def test_cumulative_mean_ends_at_distance(options):
    a, b = (op.fingerprint(path, settings=op.Settings(**options)) for path in (KICK, SNARE))
    (mean_line,) = plots.comparison_figure(a, b, Figure()).axes[3].lines
    assert mean_line.get_ydata()[-1] == pytest.approx(op.compare(a, b), rel=1e-4)


def test_matrix_orders_clusters_and_labels_consistently(ax):
    positions = np.array([0, 100, 1, 200, 103, 2.5, 201])
    distances = op.DistanceMatrix(
        [f"{x}" for x in positions], np.abs(positions[:, None] - positions)
    )
    plotted = np.array(get_tick_labels(plots.matrix(distances, ax).yaxis), float)
    assert np.count_nonzero(np.diff(plotted // 100)) == 2
    np.testing.assert_array_equal(ax.images[0].get_array(), np.abs(plotted[:, None] - plotted))


def test_large_matrix_is_subsampled_and_labelled(ax):
    positions = np.random.default_rng(0).random(2_100)
    plots.matrix(np.abs(positions[:, None] - positions), ax)
    assert ax.get_xlabel() == "2,000 of 2,100 clips"
    assert len(get_tick_labels(ax.yaxis)) < 50


def test_timeline_has_one_row_per_recording_and_track(ax):
    plays = [
        make_play("b.ogg", 300, 420, title="Song", artist="Band"),
        make_play("x/a.ogg", 60, 120),
        make_play("x/a.ogg", 600, 660),
        make_play("x/a.ogg", 0, 30, query="later.mp3"),
    ]
    names = get_tick_labels(plots.timeline(plays, ax).yaxis)
    bars = [(names[round(b.get_center()[1])], b.get_x(), b.get_width()) for b in ax.patches]
    assert bars == [("a.ogg", 1, 1), ("Band - Song", 5, 2), ("a.ogg", 10, 1), ("a.ogg", 0, 0.5)]
    assert len({bar.get_y() for bar in ax.patches}) == 3


@pytest.mark.parametrize(
    "plays", [[], [make_play("a\udcff.ogg", 0, 5, title="$\\oops$ \x00 日本")]]
)
@pytest.mark.parametrize(("name", "signature"), [("t.PNG", b"\x89PNG"), ("t.pdf", b"%PDF")])
def test_timeline_is_saved_without_warnings(tmp_path, recwarn, plays, name, signature):
    with plots.saving(tmp_path / name) as figure:
        plots.timeline_figure(plays, figure)
    assert (tmp_path / name).read_bytes().startswith(signature)
    assert not [w for w in recwarn if issubclass(w.category, UserWarning)]


@pytest.mark.skipif(
    not set(FALLBACK_FONTS) & set(font_manager.get_font_names()), reason="requires a CJK font"
)
@pytest.mark.filterwarnings("error:Glyph")
def test_cjk_names_have_glyphs(ax):
    plots.ranking([op.Neighbour("日本語 中文 한국어.wav", 1.0)], ax)
    ax.figure.savefig(io.BytesIO())


@pytest.mark.parametrize(
    "draw_plot",
    [
        lambda ax: plots.shadows([[0, 0]], [1], ax=ax),
        lambda ax: plots.shadows([[0, 0]], [[1, 1]], [0, 0], ax),
        lambda ax: plots.slices([], ax),
        lambda ax: plots.matrix(np.zeros((2, 3)), ax),
    ],
)
def test_invalid_shapes_raise_input_error(ax, draw_plot):
    with pytest.raises(op.InputError):
        draw_plot(ax)


@pytest.mark.parametrize(
    "arguments",
    [
        ("compare", KICK, SNARE),
        ("compare", KICK, SNARE, "--cloud", "energy", "--slices", 8),
        ("rank", KICK, *KICKS, SNARE, "--top", 3),
        ("rank", SNARE, *KICKS, "--metric", "l2"),
        ("experiment",),
    ],
)
def test_plot_option_writes_image_and_preserves_output(tmp_path, arguments):
    assert invoke_cli_json(*arguments, "--plot", tmp_path / "p.png") == invoke_cli_json(*arguments)
    assert imread(tmp_path / "p.png")[..., :3].std() > 0.1


def test_plot_fingerprints_each_file_once(tmp_path, monkeypatch):
    decoded, decode = [], fingerprints.iter_clip_chunks
    monkeypatch.setattr(
        fingerprints,
        "iter_clip_chunks",
        lambda clip, **kw: decoded.append(clip) or decode(clip, **kw),
    )
    invoke_cli_json("rank", KICK, *KICKS, "--jobs", 1, "--plot", tmp_path / "p.png")
    invoke_cli_json("compare", SNARE, SNARE, "--plot", tmp_path / "p.png")
    assert sorted(decoded) == list(map(str, [*KICKS, SNARE]))


@pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")
@pytest.mark.parametrize("command", ["compare", "rank", "matrix"])
def test_special_characters_and_silence_are_plotted(tmp_path, command):
    special_path, image_path = (
        shutil.copy(KICK, tmp_path / "$\\frac$ <&>\x1b.flac"),
        tmp_path / "p.svg",
    )
    silent = write_audio(tmp_path / "_silent.wav", np.zeros(5))
    output_options = ["--out", tmp_path / "m.csv"] * (command == "matrix")
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        result = invoke_cli(command, silent, special_path, *output_options, "--plot", image_path)
    assert result.exit_code == 0
    texts = set(ElementTree.parse(image_path).getroot().itertext())
    assert {"$\\frac$ <&>\\x1b.flac", "_silent.wav"} <= texts


@pytest.mark.parametrize(
    ("name", "exit_code", "message"),
    [("p.txt", 2, ".png, .svg"), ("no/p.png", 1, "cannot be written")],
)
def test_invalid_plot_path_fails_before_decoding(tmp_path, name, exit_code, message):
    result = invoke_cli("rank", "missing.wav", DATA, "--plot", tmp_path / name)
    assert result.exit_code == exit_code
    assert message in result.stderr
    assert "missing.wav" not in result.stderr


def test_failure_preserves_existing_image(tmp_path):
    (tmp_path / "p.png").write_bytes(image := b"\x89PNG\r\n\x1a\nold")
    assert invoke_cli("compare", KICK, "missing.wav", "--plot", tmp_path / "p.png").exit_code == 1
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [image]
