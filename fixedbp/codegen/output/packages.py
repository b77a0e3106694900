"""The builds that emit-c writes for."""

from dataclasses import dataclass, field

LEVELS = ("-O2", "-Os")
FLAGS = ("-ffreestanding", "-ffunction-sections", "-fdata-sections")
"""What `bench` builds with beside the level, and so what each package sets."""


@dataclass(frozen=True)
class Package:
    home: str
    """The folder of the sources."""
    files: dict[str, str]
    """The template of each other file, in templates/packages/."""
    streaming: dict[str, str] = field(default_factory=dict)
    """What a model of recordings gets instead, or as well."""
    stack: int | None = None
    """The fewest bytes that its usual SDKs give a thread."""
    builds: tuple[str, ...] = LEVELS
    """The flags with which it may be built, which `verify` tries."""
    sound: dict[str, str] = field(default_factory=dict)
    """What a model that listens to sound gets as well."""


_PICO_STACK, _ESP8266_STACK, _ZEPHYR_STACK = 2048, 4096, 1024
_MAIN, _STREAM_MAIN = {"main.c": "main.c"}, {"main.c": "stream_main.c"}
_EXAMPLE = "examples/{name}_example/main.c"
_MODULE = ("zephyr/module.yml", "zephyr/Kconfig", "zephyr/CMakeLists.txt")

PACKAGES = {
    "plain": Package("", _MAIN | {"Makefile": "Makefile"}, _STREAM_MAIN),
    "cmake": Package("", _MAIN | {"CMakeLists.txt": "CMakeLists.txt"}, _STREAM_MAIN, _PICO_STACK),
    "arduino": Package(
        "src",
        {
            "library.properties": "library.properties",
            "examples/{name}_example/{name}_example.ino": "sketch.ino",
        },
        {"examples/{name}_stream/{name}_stream.ino": "stream.ino"},
        _ESP8266_STACK,
        (*LEVELS, "-Os -flto"),
        {"examples/{name}_microphone/{name}_microphone.ino": "microphone.ino"},
    ),
    "platformio": Package(
        "src",
        {"library.json": "library.json", _EXAMPLE: "main.c"},
        {_EXAMPLE: "stream_main.c"},
        _PICO_STACK,
    ),
    "zephyr": Package("", _MAIN | {file: file for file in _MODULE}, _STREAM_MAIN, _ZEPHYR_STACK),
}
