"""The names that compete with the user's prompts for each box.

Without them, a prompt for something absent matches whatever looks most like it. They are common
subjects of video, their parts, and kinds of background.
"""

import numpy as np

from tubelet.core.boxes import Array
from tubelet.detection.coco_classes import COCO_CLASSES

MIN_SYNONYM_SIMILARITY = 0.7  # cosine of text embeddings: "puppy" has 0.82 with "dog"

_NAMES_BY_TOPIC = {
    "people": "man, woman, child, face, head, hair, hand, arm, leg, foot",
    "clothes": "shirt, jacket, coat, dress, trousers, jeans, shorts, shoe, hat, helmet, glasses, "
    "glove, bag",
    "mammals": "goat, pig, donkey, camel, llama, deer, antelope, bison, rhinoceros, hippopotamus, "
    "lion, tiger, leopard, wolf, fox, monkey, gorilla, panda, kangaroo, koala, rabbit, squirrel, "
    "rat, raccoon, hedgehog, otter, seal, dolphin, whale",
    "birds": "chicken, duck, goose, swan, pigeon, seagull, eagle, owl, parrot, penguin, flamingo, "
    "ostrich",
    "other animals": "fish, shark, jellyfish, octopus, crab, turtle, frog, lizard, snake, "
    "crocodile, insect, bee, butterfly, spider, snail",
    "animal parts": "tail, wing, horn, ear, eye",
    "vehicles": "van, tractor, excavator, tram, scooter, stroller, wheelchair, cart, ship, kayak, "
    "helicopter, drone, parachute, wheel, license plate, headlight",
    "outdoors": "building, house, window, door, wall, fence, pole, street light, sign, poster, "
    "flag, traffic cone, trash can, tent, statue, bridge, stairs, road, shadow",
    "nature": "tree, tree trunk, branch, bush, leaf, flower, grass, rock, mountain, water, cloud, "
    "coral",
    "things": "box, can, plate, basket, bucket, lamp, table, shelf, mirror, curtain, pillow, toy, "
    "balloon, ball, camera, guitar, drum, tool, rope, robot, mannequin, logo",
}
COMPETITOR_NAMES = (
    *COCO_CLASSES,
    *(name for names in _NAMES_BY_TOPIC.values() for name in names.split(", ")),
)


def _list_names(*topics: str) -> set[str]:
    return {name for topic in topics for name in _NAMES_BY_TOPIC[topic].split(", ")}


_PEOPLE = {"person", "man", "woman", "child"}
_MAMMALS = {*COCO_CLASSES[15:24], *_list_names("mammals")}
_HYPONYMS = {
    "person": _PEOPLE,
    "people": _PEOPLE,
    "human": _PEOPLE,
    "head": {"face", "hair"},
    "animal": {"bird", *_MAMMALS, *_list_names("birds", "other animals")},
    "mammal": _MAMMALS,
    "bird": _list_names("birds"),
    "fish": {"shark"},
    "insect": {"bee", "butterfly"},
    "vehicle": {*COCO_CLASSES[1:9], "van", "tractor", "excavator", "tram", "scooter"},
    "car": {"van"},
    "truck": {"van"},
    "boat": {"ship", "kayak"},
    "ball": {"sports ball"},
    "bag": {"backpack", "handbag", "suitcase"},
    "building": {"house"},
}


def select_competitors(name: str, similarities: Array) -> Array:
    """A mask of the `COMPETITOR_NAMES` that an object called `name` cannot also have.

    `similarities` are the cosines of their text embeddings with that of `name`. Synonyms,
    hypernyms and hyponyms do not compete: a swan is no evidence against "bird". A name outside the
    vocabulary is taken to be a kind of the nearest one in it, as "goldfish" is of "fish".
    """
    related = {name, name.removesuffix("s"), COMPETITOR_NAMES[int(similarities.argmax())]}
    related |= {word for word in name.split() if name not in COMPETITOR_NAMES}
    hypernyms = {hypernym for hypernym, hyponyms in _HYPONYMS.items() if related & hyponyms}
    related = related.union(hypernyms, *(_HYPONYMS.get(other, ()) for other in related))
    is_related = np.array([other in related for other in COMPETITOR_NAMES])
    return ~is_related & (similarities < MIN_SYNONYM_SIMILARITY)
