import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tubelet import Detections
from tubelet.core.boxes import compute_box_size, compute_intersection_area
from tubelet.detection.fusion import View, fuse_views
from tubelet.detection.mosaic import Crops, pack_crops, tile_region

BOUNDS = np.array([0.0, 0, 1920, 1080])


@given(st.integers(0, 1000), st.integers(1, 40))
def test_packed_crops_are_disjoint_and_show_what_was_requested(seed, count):
    rng = np.random.default_rng(seed)
    corners, sizes = rng.uniform(0, (1600, 800), (count, 2)), rng.uniform(20, 250, (count, 2))
    crops = Crops(np.hstack([corners, corners + sizes]), rng.uniform(0.3, 2, count))
    mosaics = pack_crops(crops, [(256, 256), (768, 512)], np.ones(2), BOUNDS)
    for mosaic in mosaics:
        overlaps = compute_intersection_area(mosaic.target[:, None], mosaic.target)
        assert not np.triu(overlaps, 1).any()
        assert (mosaic.target >= 0).all() and (mosaic.target[:, 2:] <= mosaic.size).all()
    sources = np.vstack([mosaic.source for mosaic in mosaics])
    shown = compute_intersection_area(crops.box[:, None], sources).max(axis=1)
    assert np.allclose(shown, sizes.prod(axis=1))


def test_tiles_cover_the_region_and_overlap():
    tiles = tile_region(BOUNDS, np.ones(2), 256, (1024, 576))
    assert [tile.source[0].tolist() for tile in tiles] == [
        [0, 0, 984, 564],
        [936, 0, 1920, 564],
        [0, 516, 984, 1080],
        [936, 516, 1920, 1080],
    ]
    assert {tile.size for tile in tiles} == {(992, 576)}


def make_view(interior, scale, rows):
    rows = np.reshape(rows, (-1, 5))
    detections = Detections(box=rows[:, :4], score=rows[:, 4])
    return View(np.array(interior), scale, detections, detections[:0])


def test_equal_views_are_averaged():
    views = [make_view(BOUNDS, 1, [x, 0, x + 100, 100, 0.8]) for x in (0, 10)]
    fused = fuse_views(views, 60)
    assert np.allclose(fused.box, [[5, 0, 105, 100]]) and np.allclose(fused.score, 0.8)


def test_only_a_close_view_that_contains_the_box_overrules_a_distant_one():
    overview = make_view(BOUNDS, 0.3, [[100, 100, 150, 150, 0.8], [900, 100, 950, 150, 0.8]])
    views = [overview, make_view([0, 0, 300, 300], 1.5, [])]
    fused = fuse_views(views, 60)
    assert fused.box[0, 0] == 900 and np.isclose(fused.score[0], 0.8) and fused.score[1] < 0.1
    assert np.allclose(fuse_views(views, 60, keep_all=True).score, 0.8)
    assert np.allclose(compute_box_size(fused.box), 50)
