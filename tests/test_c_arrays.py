"""A TFLite file that is written out as C."""

from pathlib import Path

import numpy as np
import pytest
from support import ROOT

import fixedbp
from fixedbp.importers.c_array import flatbuffer

FILE = ROOT / "tests" / "exported" / "int8.tflite"
MODEL = FILE.read_bytes()


def listed(values=MODEL, form="0x{:02x}"):
    texts = list(map(form.format, values))
    return ",\n".join("  " + ", ".join(texts[n : n + 12]) for n in range(0, len(texts), 12))


def escaped():
    plain = (chr(b) if chr(b) in "TFL3/*{}," else f"\\{b:03o}" for b in MODEL)
    return '"' + "".join(plain).replace("TFL3", 'TF"\n  "L3', 1) + '"'


XXD = f"unsigned char net_tflite[] = {{\n{listed()}\n}};\n"
XXD += f"unsigned int net_tflite_len = {len(MODEL)};\n"
WORDS = np.frombuffer(MODEL + bytes(-len(MODEL) % 4), "<u4")
FORMS = {
    "xxd": XXD,
    "xxd from a pipe": listed() + "\n",
    "TensorFlow's": (
        '/* Copyright: "it\'s" {0x00, 0x01} */\n#include "a//b.h"\n#ifdef __has_attribute\n'
        "#define DATA_ALIGN_ATTRIBUTE __attribute__((aligned(4)))\n#endif\n"
        f"const unsigned char g_model[] DATA_ALIGN_ATTRIBUTE = {{\n{listed()},\n}};\n"
        f"const int g_model_len = {len(MODEL)};"
    ),
    "TFLite Micro's": (
        f"constexpr unsigned int g_size = {len(MODEL)};\n"
        f"alignas(16) const unsigned char g[] = {{{','.join(map(hex, MODEL))}}};"
    ),
    "in a namespace, beside others": (
        f'extern "C" {{ namespace a {{ const char *names[] = {{"up"}}; float x[] = {{.5f}};\n'
        f"const uint8_t model[{len(MODEL)}] PROGMEM {{ {listed(form='0X{:02X}U')} }}; }} }}"
    ),
    "signed": f"const signed char m[] = {{{listed(np.frombuffer(MODEL, np.int8), '{}')}}};",
    "cast": f"const char m[] = {{{listed(form='(char)0x{:x}')}}};",
    "octal": f"const char m[] = {{{listed(form='0{:o}')}}};",
    "comments": XXD.replace(",\n", ", // 0x12, }\n", 3).replace("0x00,", "/* 1, */ 0x00,", 2),
    "an old one commented out": f"/* {XXD.replace('0x00', '0x01')} */\n{XXD}",
    "twice": XXD + XXD.replace("net_", "copy_"),
    "strings": f"const char model[] = {escaped()};",
    "words": f"const uint32_t m[] = {{{listed(WORDS)}}};\n#define M_LEN {len(MODEL)}\n",
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_files_bytes(form):
    padding = bytes(-len(MODEL) % 4) * (form == "words")
    assert flatbuffer(FORMS[form].encode()) == MODEL + padding


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_as_windows_saves_it(encoding, newline):
    assert flatbuffer(f"// é\n{XXD}".replace("\n", newline).encode(encoding)) == MODEL


def test_the_commands_take_it_as_they_take_the_file(cli):
    for name in ("model.h", "model.cc", "model.c", "MODEL.CPP"):
        Path(name).write_text(XXD)
    assert cli.json("inspect", "model.h") == cli.json("inspect", FILE)
    cli("quantize", "model.cc")
    model = fixedbp.load("quantized.npz")
    assert model.source_file.name == "model.cc"
    assert model.fingerprint == fixedbp.load("MODEL.CPP").integers.fingerprint


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"#if A\n{XXD}#else\n{XXD.replace('0x00', '0x01', 1)}#endif", "holds 2 models"),
        ("extern const unsigned char g_model[];", "only declares g_model: give the .cc"),
        ("int main(void) { return 0; }", "no array that holds a TFLite file"),
        (XXD[: len(XXD) // 2], "cut short"),
        ("\n".join(XXD.splitlines()[:40] + XXD.splitlines()[41:]), "length of net_tflite_len"),
        (XXD.replace("[]", f"[{len(MODEL) + 1}]"), "length of net_tflite[]"),
        (XXD.replace(",\n", ",\n#ifdef A\n", 1), "line 3: '#ifdef A"),
        (XXD.replace(",\n", "\n", 1), "line 2: '0x"),
        (XXD.replace(",\n", ", 256,\n", 1), "'256' is not a byte"),
    ],
    ids=lambda each: each[:20],
)
def test_what_is_in_doubt_is_refused(cli, text, cause):
    Path("model.h").write_text(text)
    assert cause in cli.refuses("quantize", "model.h")
