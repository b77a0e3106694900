"""The tutorials on recordings end in firmware that detects what they say."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT, arduino_build, needs, run

pytestmark = pytest.mark.slow

PDM = """
#include <stdio.h>
#include <stdlib.h>
static FILE *microphone = fopen("sensor.raw", "rb");
struct {
    void (*handler)();
    void onReceive(void (*given)()) { handler = given; }
    void setBufferSize(int bytes) { if (bytes != 512) abort(); }
    int begin(int channels, long rate) { return channels == 1 && rate == 16000; }
    int read(void *to, size_t most) {
        if (feof(microphone)) exit(0);
        return (int)fread(to, 1, most, microphone);
    }
} PDM;
struct {
    void begin(long) {}
    void println(const char *text) { puts(text); }
} Serial;
void setup(), loop();
int main() { for (setup();; loop()) PDM.handler(); }
"""


def followed(name, cli):
    """Runs the page's commands, and gives what it says that its firmware prints."""
    needs("arm-none-eabi-gcc", "qemu-system-arm")
    text = (ROOT / "docs" / f"tutorial-{name}.md").read_text()
    Path("examples").symlink_to(ROOT / "examples")
    for block in re.findall(r"^```sh\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        for program, *words in map(str.split, block.replace("\\\n", "").splitlines()):
            if program == "fixedbp":
                cli(*words)
            else:
                run(sys.executable if program == "python" else program, *words)
    qemu, printed = re.search(r"\$ (qemu.*)\n([^$]*)", text).groups()
    done = subprocess.run(qemu.split(), input="", capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, printed)
    return printed


def test_motion(cli):
    needs("arduino-builder")
    followed("motion", cli)
    for sketch in (
        "examples/motion/uno/uno.ino",
        "libraries/moves/examples/moves_stream/moves_stream.ino",
    ):
        arduino_build(sketch, "uno")


def test_sound(cli):
    needs("g++")
    printed = followed("sound", cli)
    Path("PDM.h").write_text(PDM)
    source = Path("libraries/wake/src")
    sketch = "libraries/wake/examples/wake_microphone/wake_microphone.ino"
    files = sketch, source / "wake.c", source / "wake_stream.c"
    run("g++", "-I.", f"-I{source}", "-x", "c++", *files, "-o", "sketch")
    assert run("./sketch") == printed


def test_camera(cli):
    followed("camera", cli)
    assert "model_prepare_frame" in cli.json("verify")["functions"]


def test_the_gesture_files_that_people_have_train_as_they_are(cli, real_data):
    gestures = real_data.parent / "cases" / "tables" / "gestures"
    figures = cli.json("train", gestures, "--net", "dense")
    assert (figures["classes"], figures["test_accuracy"]) == (["rest", "shake"], pytest.approx(1))
