from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from spaces import family, shape_for, space_of

from deepswarm_tf.errors import SettingsError
from deepswarm_tf.settings.load import load_settings, shipped_names
from deepswarm_tf.space.architecture import Architecture
from deepswarm_tf.space.prior import soundness


def walk(space, *answers, depth=None):
    given = iter(answers)
    return space.architecture(space.walk(lambda choice: next(given), depth or space.max_depth))


@pytest.mark.parametrize("name", shipped_names())
def test_walks_and_offspring_keep_to_the_grammar_and_the_limits(name):
    space, nodes = space_of(name, shape_for(name), max_parameters=400_000), load_settings(name).nodes

    @settings(max_examples=30, derandomize=True, deadline=None)
    @given(st.integers())
    def check(seed):
        for candidate in family(space, seed):
            architecture = space.architecture(candidate)
            assert space.spec(candidate).key == candidate.key
            assert architecture.parameters <= 400_000
            assert architecture.layers[-1].shape == (3,)
            assert Architecture.from_plain(architecture.to_plain()) == architecture
            path = ["Input", *(value for key, value in candidate.choices.items() if "." not in key)]
            assert all(nodes[node].transitions[following] > 0 for node, following in pairwise(path))
            assert len(path) <= space.max_depth + 1

    check()


def test_a_short_walk_is_completed_without_choices_and_costs_what_was_worked_out():
    space = space_of("paper/deepswarm-mnist")
    answers = iter(["Conv", 32, 3])
    candidate = space.walk(lambda choice: next(answers), 1)
    assert candidate.choices == {"0:Input": "Conv", "1:Conv.filter_count": 32, "1:Conv.kernel_size": 3}
    architecture = space.architecture(candidate)
    assert architecture.brief() == "Conv2D(32,3,relu) Flatten Output(3)"
    assert architecture.parameters == (9 * 32 + 32) + (64 * 32 * 3 + 3)
    assert architecture.multiply_adds == 64 * 9 * 32 + 64 * 32 * 3
    assert walk(space, "Conv", 32, 3, "Flatten", "Output").key == architecture.key


def test_the_hash_never_changes():
    # Run folders store it.
    assert walk(space_of("paper/deepswarm-mnist"), "Conv", 32, 3, depth=1).key == "d38dd16bead4eb29"


def test_a_pool_never_goes_under_one_pixel():
    architecture = walk(space_of("paper/ga-base"), *["Pool", "max"] * 4)
    assert [layer.shape[0] for layer in architecture.layers] == [8, 4, 2, 1, 3]


def test_a_skip_is_pooled_and_projected_to_fit():
    conv = {
        "type": "ConvBlock",
        "attributes": {"filter_count": 4, "pool": "max"},
        "transitions": {"Conv": 1, "Skip": 1},
    }
    nodes = {
        "Input": {"type": "Input", "transitions": {"Conv": 1}},
        "Conv": conv,
        "Skip": {"type": "Skip", "attributes": {"span": 2}, "transitions": {"Output": 1}},
        "Output": {"type": "Output"},
    }
    skip = walk(space_of({"Nodes": nodes}, (9, 7, 1)), "Conv", "Conv", "Skip", "Output").layers[3]
    assert skip.inputs == (2, 0)
    assert [(each.layer, each.shape) for each in skip.operations] == [
        ("AveragePooling2D", (3, 2, 1)),
        ("Conv2D", (3, 2, 4)),
        ("Add", (3, 2, 4)),
    ]


def test_a_cell_is_stacked():
    assert walk(space_of("cells"), "Conv", 16, 3, depth=1).brief() == (
        "ConvBlock(16,3) Pool2D ConvBlock(32,3) Pool2D ConvBlock(64,3) GlobalPool(max) Output(3)"
    )


def test_widening_keeps_to_the_limits():
    space = space_of("images", max_parameters=100_000)
    candidate = space.walk(lambda choice: choice.options[0], 1)
    assert space.architecture(candidate, 1.1).parameters <= 100_000
    assert space.architecture(candidate, 4.0) is None


def test_seeing_the_whole_image_is_sound():
    space = space_of("images", (28, 28, 1))
    pooled, unpooled = (
        walk(space, "none", "Narrow", 32, pool, "Middle", 64, pool, "Wide", 96, pool, "Wide", 96, "none", depth=4)
        for pool in ("max", "none")
    )
    assert soundness(pooled) == 0 > soundness(unpooled)


@pytest.mark.parametrize("name", ["images", "signals", "tables"])
def test_every_shipped_start_can_be_walked(name):
    space = space_of(name, {"images": (64, 64, 3), "signals": (600, 2), "tables": (7,)}[name])
    assert not space.unfit_starts and len(space.starts) == len(load_settings(name).starts)


def test_a_start_that_the_nodes_do_not_allow_is_named_and_passed_over():
    space = space_of({"extends": "tables", "Starts": ["Dense(7)", "Dens", "Skip", "Dense(64)"]}, (7,))
    assert [space.spec(each).architecture.brief() for each in space.starts] == ["Dense(64,relu,0.0) Output(3)"]
    assert [text.split(": ")[1] for text in space.unfit_starts] == [
        "Dense lists no output_size of 7.",
        "there is no node Dens.",
        "no transition leads from Input to Skip.",
    ]


def chain(*nodes):
    names = ["Input", *(f"N{place}" for place in range(len(nodes))), "Output"]
    listed = [{"type": "Input"}, *nodes]
    linked = {
        name: {**node, "transitions": {following: 1}}
        for node, (name, following) in zip(listed, pairwise(names), strict=True)
    }
    return {"Nodes": {**linked, "Output": {"type": "Output"}}}


def test_trained_branches_are_joined_but_cannot_be_fitted():
    dense = {"type": "Dense", "attributes": {"output_size": 5}}
    joined = walk(space_of(chain(dense, {"type": "Branch"}, dense), (7,)), "N0", "N1", "N2", "Output")
    assert [(layer.type, layer.inputs, layer.shape) for layer in joined.layers[3:5]] == [
        ("Dense", (2,), (5,)),
        ("Join", (1, 3), (10,)),
    ]
    assert space_of(chain(dense, {"type": "Ridge"}), (7,)).walk(lambda choice: choice.options[0], 5) is None


def test_any_stock_layer_is_a_node_with_its_true_shape_and_size():
    recurrent = {"type": "keras.layers.GRU", "attributes": {"units": [4, 6], "return_sequences": True}}
    space = space_of(chain(recurrent, {"type": "keras.layers.LayerNormalization"}), (10, 2))
    architecture = walk(space, "N0", 6, "N1", "Output")
    assert [(layer.shape, layer.parameters) for layer in architecture.layers[1:3]] == [((10, 6), 180), ((10, 6), 12)]


@pytest.mark.parametrize(
    ("node", "message"),
    [
        ({"type": "keras.layers.GRUU"}, "Did you mean 'GRU'"),
        ({"type": "keras.layers.Lambda"}, "not a Keras layer that can be a node"),
        ({"type": "keras.layers.GRU", "attributes": {"unit": 4}}, "Did you mean 'units'"),
        ({"type": "keras.layers.GRU"}, "units is missing"),
    ],
)
def test_a_mistake_in_a_stock_layer_is_named(node, message):
    with pytest.raises(SettingsError, match=message):
        space_of(chain(node), (10, 2))
