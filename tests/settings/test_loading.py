import pytest

from deepswarm_tf.errors import SettingsError
from deepswarm_tf.settings.load import SHIPPED, load_settings, parse_assignments, shipped_names
from deepswarm_tf.space.grammar import Grammar

NODES = """
Nodes:
  In: {type: Input, attributes: {shape: [!!python/tuple [28, 28, 1]]}, transitions: {Conv: 1}}
  Conv: {type: Conv2D, attributes: {filter_count: [8], activation: [ReLU]}, transitions: {Conv: 1, Out: 1}}
  Out: {type: Output, attributes: {output_size: [10], activation: [Softmax]}, transitions: {}}
"""


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8", **overrides):
        (tmp_path / "s.yaml").write_bytes(text.encode(encoding))
        return load_settings(tmp_path / "s.yaml", overrides)

    return read


@pytest.mark.parametrize("name", shipped_names())
def test_shipped_settings_are_valid_and_finite(name):
    settings = load_settings(name)
    Grammar(settings)
    assert settings.search.time or settings.search.aco.rounds or settings.search.ga.generations
    assert load_settings(settings.to_plain()) == settings


@pytest.mark.parametrize("name", ["digits", "mnist", "fashion-mnist", "cifar10"])
def test_no_data_set_has_nodes_of_its_own(name):
    own, general = (Grammar(load_settings(SHIPPED / f"{each}.yaml")) for each in (name, "images"))
    for grammar in (own, general):
        grammar.keep_backbones(())
    assert (own.nodes, own.starts) == (general.nodes, general.starts)


def test_a_file_under_the_working_folder_wins(tmp_path, monkeypatch):
    (tmp_path / "settings").mkdir()
    (tmp_path / "settings/cifar10.yaml").write_text("DeepSwarm: {max_depth: 3}")
    monkeypatch.chdir(tmp_path)
    assert load_settings("cifar10").search.max_depth == 3


@pytest.mark.parametrize(
    ("text", "seconds"), [("90", 90), ("5m", 300), ("1h30m", 5400), ("1.5 hours", 5400), ("45s", 45), ("2 min", 120)]
)
def test_durations(read, text, seconds):
    assert read(f"DeepSwarm: {{time: {text}}}").search.time == seconds


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_exponents_are_numbers_in_files_as_editors_save_them(read, encoding):
    text = "# é\r\nDeepSwarm:\r\n  backend: {optimizer: {name: adam, epsilon: 1e-3}}\r\n  aco:\r\n"
    assert read(text, encoding).search.backend.optimizer.epsilon == 0.001


def test_trials_alone_lift_the_time_limit(read):
    assert read("DeepSwarm: {time: 5m}", trials=3).search.time is None
    assert read("DeepSwarm: {trials: 3}").search.time is None
    assert read("DeepSwarm: {trials: 3}", time="1m").search.trials == 3
    assert read("").search.time == 600


def test_assignments_are_yaml():
    overrides = parse_assignments(["aco.ant_count=8", "backend.learning_rate=1e-3", "final.augment.cutout=0.5"])
    search = load_settings(None, overrides).search
    assert (search.aco.ant_count, search.backend.learning_rate, search.final.augment.cutout) == (8, 0.001, 0.5)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("DeepSwarm: {aco: {ant_cont: 2}}", r"DeepSwarm.aco.ant_cont is not a setting. Did you mean 'ant_count'"),
        ("DeepSwarm: {greediness: 1}", "belongs at DeepSwarm.aco.greediness"),
        ("Deepswarm: {}", "Did you mean 'DeepSwarm'"),
        ("DeepSwarm:\n  seed: 1\n  seed: 2", "DeepSwarm.seed is repeated, on lines 2 and 3"),
        ("DeepSwarm: {aco: {greediness: 2}}", r"aco.greediness should be less than or equal to 1; found 2"),
        ("DeepSwarm: {aco: {ant_count: yes}}", "ant_count should be a number"),
        ("DeepSwarm: {backend: {recipe: plian}}", "Did you mean 'plain'"),
        ("DeepSwarm: {final: {augment: {rotation_rang: 1}}}", "Did you mean 'rotation_range'"),
        ("DeepSwarm: {backend: {loss: huberr}}", "Did you mean 'huber'"),
        ("DeepSwarm: {backend: {optimizer: adamm}}", "optimizer .*Did you mean 'adam'"),
        ("DeepSwarm: {time: soon}", "time should be a duration"),
        ("DeepSwarm: {time: .nan}", "DeepSwarm.time"),
        ("DeepSwarm: {max_depth: 100000}", "less than or equal to 200"),
        ("DeepSwarm:\n\tseed: 1", "line 2.*not tabs"),
        ("DeepSwarm: !!python/object/apply:os.getcwd []", "line 1"),
        ("extends: imagse", "Did you mean 'images'"),
        ("extends: s", "no other settings file 's'"),
        ("DeepSwarm: {backend: {augmentation: [flip]}}", "should be none, flips"),
        ("DeepSwarm: {backend: {learning_rate: [0.1, -1]}}", "learning_rate"),
        ("- 1", "should hold the sections"),
        ("a: &a [*a]", "more than 50,000 values"),
        ("a0: &a0 [1, 1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)), "50,000 values"),
        ("[" * 5000, "nested more than 20"),
        ("#" * 300_000, "larger than 256 kB"),
        (NODES.replace("Out: 1}", "Outt: 1}"), "Nodes.Conv.transitions.Outt is not a node. Did you mean 'Out'"),
        (NODES.replace(", Out: 1}", "}"), "Nodes.Conv.transitions: there is no way to the output"),
        (NODES.replace("Conv2D", "Conv2d"), "Did you mean 'Conv2D'"),
        (NODES.replace("filter_count", "filter_cont"), "Did you mean 'filter_count'"),
        (NODES.replace("filter_count: [8], ", ""), "Nodes.Conv.attributes.filter_count is missing"),
        (NODES.replace("[8]", "[0]"), "filter_count should be greater than or equal to 1"),
        (NODES.replace("[8]", "[]"), "at least one choice"),
        (NODES.replace("ReLU", "RLU"), "Did you mean 'relu'"),
        (NODES.replace("transitions: {}", "transtions: {}"), "Did you mean 'transitions'"),
        (NODES.replace("Conv: 1, Out", "In: 1, Out"), "goes backwards"),
        (NODES + "DeepSwarm: {flat_nodes: [Con]}", "Did you mean 'Conv'"),
    ],
    ids=lambda value: value[:30],
)
def test_mistakes_are_named(read, text, message):
    with pytest.raises(SettingsError, match=message):
        Grammar(read(text))


def test_a_file_extends_one_beside_it_or_a_shipped_one(read, tmp_path):
    (tmp_path / "images.yaml").write_text("extends: images\nDeepSwarm: {aco: {ant_count: 9}}")
    settings = read("extends: images\nDeepSwarm: {trials: 3}\nNodes: {Wide: {attributes: {filter_count: [7]}}}")
    assert (settings.search.aco.ant_count, settings.search.max_depth, settings.search.time) == (9, 10, None)
    assert settings.nodes["Wide"].attributes == {"filter_count": (7,), "pool": ("max", "none")}


def test_an_unknown_name_gets_the_nearest():
    with pytest.raises(SettingsError, match="Did you mean 'fashion-mnist'"):
        load_settings("fashion_mnist")


def test_what_the_file_says_of_the_data_must_be_true(read):
    grammar = Grammar(read(NODES))
    grammar.check_against((28, 28, 1), "classification", 10)
    with pytest.raises(SettingsError, match=r"Nodes.In.attributes.shape is \[28, 28, 1\], but the data needs \[8"):
        grammar.check_against((8, 8, 1), "classification", 10)
    with pytest.raises(SettingsError, match="output_size is 10, but the data needs 3"):
        grammar.check_against((28, 28, 1), "classification", 3)
