"""Compare a catalogue with a simple model, over random sequences of file and catalogue changes."""

import itertools
import os
import shutil
import tempfile
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np
from helpers.audio_files import write_audio
from helpers.synthesis import synthesize_music
from hypothesis import seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import omnipulse as op
from omnipulse.catalogue.store import FileInfo, Store, TrackFeatures
from omnipulse.recognition.window_embedding import embed_stored_windows, split_windows
from omnipulse.similarity.clouds import get_embedding_width

RATE = 8_000
TUNES = [synthesize_music(3, seed=n, rate=RATE) for n in range(4)]
NOISY_CLIPS = [
    tune[RATE // 2 :] + np.random.default_rng(n).normal(0, tune.std() / 2, len(tune) - RATE // 2)
    for n, tune in enumerate(TUNES)
]
FILLER_COUNT, FILLER_STEPS = 26, 3_200  # 1.5 hours
EXAMPLE_COUNT = int(os.environ.get("OMNIPULSE_STATE_EXAMPLES", 4))

directories = st.sampled_from(["home", "usb"])
names = st.sampled_from(["a.flac", "b.flac", "c.flac"])
tune_indices = st.integers(0, len(TUNES) - 1)
titles = st.sampled_from(["One", "Two"])
filler_indices = st.integers(0, 3)  # Removing more would leave one inverted list.
has_files = precondition(lambda machine: machine.list_files())


class ModelFile(NamedTuple):
    tune_index: int
    title: str
    version: int  # unique to each write, and used as the modification time


class ModelTrack(NamedTuple):
    id: int
    volume: str
    file: ModelFile


class CatalogueMachine(RuleBasedStateMachine):
    """The directory "home" is always online. Two drives take turns at the mount point "usb"."""

    def __init__(self, template_directory):
        super().__init__()
        self.root = Path(os.path.realpath(tempfile.mkdtemp(dir=template_directory.parent)))
        shutil.copytree(template_directory, self.root, dirs_exist_ok=True)
        for name in "home", "usb", "second-drive":
            (self.root / name).mkdir()
        self.mounts = {"home": "home", "usb": "first-drive"}  # the volume at each directory
        self.volumes = {"home": {}, "first-drive": {}, "second-drive": {}}  # files by name
        self.tracks = {}  # by directory and name
        self.probes = []  # embeddings of the windows that `replace_filler` inserted
        self.versions, self.ids = itertools.count(1), itertools.count(FILLER_COUNT + 1)
        self.catalogue = op.Catalogue(self.root / "a.db")
        for directory, index in ("home", 0), ("usb", 1):
            self.write_file(directory, "a.flac", index, "One")
            self.add_directory(directory)

    def list_files(self):
        return {
            (directory, name): file
            for directory, volume in self.mounts.items()
            for name, file in sorted(self.volumes[volume].items())
        }

    def draw_file(self, data):
        return data.draw(st.sampled_from(list(self.list_files().items())))

    @rule(directory=directories, name=names, tune_index=tune_indices, title=titles)
    def write_file(self, directory, name, tune_index, title):
        """Create or overwrite a file."""
        if directory in self.mounts:
            file = ModelFile(tune_index, title, next(self.versions))
            path = self.root / directory / name
            write_audio(path, TUNES[tune_index], RATE, tags={"title": title})
            os.utime(path, (file.version, file.version))
            self.volumes[self.mounts[directory]][name] = file

    @has_files
    @rule(data=st.data(), title=titles)
    def retag_file(self, data, title):
        key, file = self.draw_file(data)
        self.write_file(*key, file.tune_index, title)

    @has_files
    @rule(data=st.data(), directory=directories, name=names)
    def move_file(self, data, directory, name):
        (old_directory, old_name), file = self.draw_file(data)
        if directory in self.mounts:
            (self.root / old_directory / old_name).replace(self.root / directory / name)
            del self.volumes[self.mounts[old_directory]][old_name]
            self.volumes[self.mounts[directory]][name] = file

    @has_files
    @rule(data=st.data())
    def delete_file(self, data):
        (directory, name), _ = self.draw_file(data)
        (self.root / directory / name).unlink()
        del self.volumes[self.mounts[directory]][name]

    @rule(drive=st.sampled_from([None, "first-drive", "second-drive"]))
    def swap_drive(self, drive):
        if "usb" in self.mounts:
            (self.root / "usb").rename(self.root / self.mounts.pop("usb"))
        if drive:
            (self.root / drive).rename(self.root / "usb")
            self.mounts["usb"] = drive

    @rule(directory=directories)
    def add_directory(self, directory):
        files = self.list_files()
        if not (keys := [key for key in files if key[0] == directory]):
            return
        errors = []
        self.catalogue.add(self.root / directory, on_error=errors.append)
        assert len(errors) == [self.add_to_model(key, files) for key in keys].count(False)

    def add_to_model(self, key, files):
        file, track = files[key], self.tracks.get(key)
        if not track or track.file.tune_index != file.tune_index:
            if track and track.volume not in self.mounts.values():
                return False
            moved = [
                (old.file != file, old.id, old_key)
                for old_key, old in self.tracks.items()
                if old_key not in files and old.file.tune_index == file.tune_index
                if old.file == file or old.volume in self.mounts.values()
            ]
            track = self.tracks.pop(min(moved)[2]) if moved else None
        track_id = track.id if track else next(self.ids)
        self.tracks[key] = ModelTrack(track_id, self.mounts[key[0]], file)
        return True

    @precondition(lambda machine: machine.tracks)
    @rule(data=st.data())
    def remove_track(self, data):
        key = data.draw(st.sampled_from(sorted(self.tracks)))
        (track,) = self.catalogue.remove(self.root.joinpath(*key))
        assert track.id == self.tracks.pop(key).id

    @rule(index=filler_indices)
    def remove_filler(self, index):
        self.catalogue.remove(f"/filler/{index}", on_error=lambda _: None)

    @initialize(index=filler_indices)
    def replace_first_filler(self, index):
        self.replace_filler(index)

    @rule(index=filler_indices)
    def replace_filler(self, index):
        """Remove and insert enough windows to reuse slots in the inverted lists."""
        with closing(Store(str(self.root / "a.db"))) as store, store.open_transaction():
            if previous := store.get_track(index + 1):
                bits = write_filler(store, index, FILLER_COUNT + next(self.versions), previous)
                self.probes.append(embed_stored_windows(split_windows(bits)[1]))

    @rule()
    def remove_missing(self):
        self.catalogue.remove_missing(on_error=lambda _: None)
        files = self.list_files()
        for volume in self.mounts.values():
            keys = [key for key, track in self.tracks.items() if track.volume == volume]
            if self.volumes[volume] or len(keys) == 1:
                for key in set(keys) - files.keys():
                    del self.tracks[key]

    @rule()
    def reopen_catalogue(self):
        self.catalogue.close()
        self.catalogue = op.Catalogue(self.root / "a.db")

    @invariant()
    def check_tracks(self):
        actual = {
            Path(track.track).parts[-2:]: (track.id, track.title)
            for track in self.catalogue.tracks()
            if track.id > FILLER_COUNT
        }
        assert actual == {key: (track.id, track.file.title) for key, track in self.tracks.items()}

    def teardown(self):
        with (
            self.catalogue,
            op.Catalogue(shutil.copy(self.root / "a.db", self.root / "fresh.db")) as fresh,
        ):
            for probe in self.probes:
                np.testing.assert_array_equal(
                    *(
                        get_window_index(each).search(probe, k=1, budget=4).similarity
                        for each in (self.catalogue, fresh)
                    )
                )
            for tune_index, clip in enumerate(NOISY_CLIPS):
                matches = self.catalogue.identify(clip, sample_rate=RATE)
                assert matches == fresh.identify(clip, sample_rate=RATE)
                assert {match.id for match in matches} == {
                    track.id
                    for track in self.tracks.values()
                    if track.file.tune_index == tune_index
                }
                assert self.catalogue.rank(clip, sample_rate=RATE) == fresh.rank(
                    clip, sample_rate=RATE
                )


def get_window_index(catalogue):
    return catalogue._shards._window_caches[0].get_index()


def write_filler(store, index, random_seed, previous=None):
    """Store a track with a random binary fingerprint, and return that."""
    rng, path = np.random.default_rng(random_seed), os.path.abspath(f"/filler/{index}")
    bits = rng.integers(256, size=(FILLER_STEPS, 16), dtype=np.uint8)
    embedding = rng.normal(size=get_embedding_width(store.settings))
    features = TrackFeatures("flac", 204.8, 1, False, bits, embedding)
    file = FileInfo(path, path, "/filler", 1, 1)
    store.write_track(file, (None,) * 3, rng.bytes(16), features, previous)
    return bits


def create_filler_catalogue(db):
    """Store enough filler tracks for an index with several inverted lists."""
    with op.Catalogue(db, create=True) as catalogue, closing(Store(str(db))) as store:
        with store.open_transaction():
            for index in range(FILLER_COUNT):
                write_filler(store, index, random_seed=index)
        assert get_window_index(catalogue)._ivf.nlist > 1


def test_any_sequence_of_changes_equals_the_model_and_a_fresh_index(tmp_path):
    create_filler_catalogue(tmp_path / "template" / "a.db")
    run_state_machine_as_test(
        seed(0)(lambda: CatalogueMachine(tmp_path / "template")),
        settings=settings(
            max_examples=EXAMPLE_COUNT, stateful_step_count=40, deadline=None, database=None
        ),
    )
