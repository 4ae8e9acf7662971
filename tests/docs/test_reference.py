"""The reference pages list what the source has, and nothing else."""

import ast
import importlib
import inspect
import re

import click
import needs
import pytest
from manual_pages import first_cells, product_files, text_of

import anabranch as ab
from anabranch import cli
from anabranch.frontend import limits

PUBLIC = {
    "anabranch": "ab",
    "anabranch.algorithms": "ab.algorithms",
    "anabranch.random": "ab.random",
    "anabranch_conformance": "anabranch_conformance",
    "anabranch_dask": "anabranch_dask",
    "anabranch_trace": "anabranch_trace",
}


def spelled(function):
    """A signature as the manual writes it: no annotations, no `self`, and a type by its name."""
    signature = inspect.signature(function)
    parameters = [each.replace(annotation=each.empty) for each in signature.parameters.values() if each.name != "self"]
    text = str(signature.replace(parameters=parameters, return_annotation=signature.empty))
    return re.sub(r"<class 'numpy\.(\w+)'>", r"\1", text).replace("'", '"').replace("Ellipsis", "...")


@pytest.mark.parametrize("name", PUBLIC)
def test_the_api_has_every_public_name_with_its_signature(name):
    if name == "anabranch_dask":
        needs.installed("distributed", "anabranch[dask]")
    module, prefix = importlib.import_module(name), PUBLIC[name]
    found = (re.fullmatch(rf"{re.escape(prefix)}\.(\w+)(.*)", cell) for cell in first_cells("api.md"))
    listed = {match[1]: match[2] for match in found if match and not match[2].startswith(".")}
    assert listed.keys() == set(module.__all__)
    for member, rest in listed.items():
        if inspect.isfunction(value := getattr(module, member)) or rest.startswith("("):
            assert rest == spelled(value), member


def public_objects():
    kernel = ab.kernel_from_source("def nothing(): pass")
    with ab.scope("cpu") as scope:
        task = scope.spawn(int)
    return {
        "array": ab.empty(1, device="cpu"),
        "compiled": kernel[1].compile(target="sim"),
        "context": ab.device("cpu").context,
        "device": ab.device("cpu"),
        "event": ab.Event("cpu"),
        "flow": ab.flow("cpu"),
        "kernel": kernel,
        "module": ab.Module("empty"),
        "scope": scope,
        "stream": ab.Stream("cpu"),
        "task": task,
    }


def test_the_api_has_every_member_with_its_signature():
    cells = first_cells("api.md")
    for noun, instance in public_objects().items():
        expected = set()
        for member in (name for name in dir(instance) if not name.startswith("_")):
            found = inspect.getattr_static(instance, member)
            if isinstance(found, classmethod | staticmethod):
                assert f"ab.{type(instance).__name__}.{member}{spelled(getattr(instance, member))}" in cells
            else:
                expected.add(f"{noun}.{member}{spelled(found) if inspect.isfunction(found) else ''}")
        assert {cell for cell in cells if cell.startswith(f"{noun}.")} == expected


def codes_in_the_source():
    """Each string given as `code=`, as an error class's own code, or in the place of a parameter `code: str`."""
    nodes = [node for path in product_files() for node in ast.walk(ast.parse(path.read_bytes()))]
    places = {}
    for function in (node for node in nodes if isinstance(node, ast.FunctionDef)):
        parameters = [ast.unparse(each) for each in function.args.args if each.arg != "self"]
        if "code: str" in parameters:
            places.setdefault(function.name, set()).add(parameters.index("code: str"))
    given = []
    for node in nodes:
        match node:
            case ast.keyword("code", value) | ast.Assign([ast.Name("code")], value):
                given.append(value)
            case ast.AnnAssign(ast.Name("code"), _, value):
                given.append(value)
            case ast.Call(ast.Name(name) | ast.Attribute(_, name), arguments):
                given += [arguments[place] for place in places.get(name, ()) if place < len(arguments)]
    choices = [each for one in given for each in ((one.body, one.orelse) if isinstance(one, ast.IfExp) else (one,))]
    texts = (str(each.value) for each in choices if isinstance(each, ast.Constant))
    return {text for text in texts if re.fullmatch(r"[a-z][a-z0-9-]+", text)}


def test_the_errors_page_has_each_code_once():
    listed = first_cells("errors.md")
    assert set(listed) == codes_in_the_source()
    assert len(listed) == len(set(listed))


def test_the_limits_page_has_every_environment_variable():
    source = "".join(path.read_text(encoding="utf-8") for path in product_files())
    listed = {cell for cell in first_cells("limits.md") if cell.startswith("ANABRANCH_")}
    assert listed == set(re.findall(r"[\"'](ANABRANCH_\w+)[\"']", source))


def test_the_limits_page_has_every_limit_of_the_front_end():
    table = text_of("limits.md").partition("## Kernels")[2].partition("\n## ")[0]
    figures = re.findall(r"\| ([\d,]+)( KiB)? \|$", table, re.M)
    listed = [int(number.replace(",", "")) << (10 if unit else 0) for number, unit in figures]
    assert sorted(listed) == sorted(value for name, value in vars(limits).items() if name.isupper())


def test_the_command_line_page_has_every_command_and_option():
    def usages(command, path):
        context = click.Context(command)
        if isinstance(command, click.Group):
            for name in command.list_commands(context):
                yield from usages(command.get_command(context, name), f"{path} {name}")
        else:
            yield path, [max(each.opts, key=len) for each in command.params if isinstance(each, click.Option)]

    cells = first_cells("command-line.md")
    for path, options in usages(cli.main, "anabranch"):
        (usage,) = (cell for cell in cells if f"{cell} ".startswith(f"{path} "))
        described = " ".join(first_cells("conformance.md")) if path == "anabranch conformance" else usage
        assert [option for option in options if option not in described] == [], path
