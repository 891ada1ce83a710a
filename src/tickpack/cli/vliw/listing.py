"""`tickpack vliw list`."""

from tickpack.cli.output import JsonFlag, print_json
from tickpack.cli.vliw.target import title


def list_kernels(as_json: JsonFlag = False) -> None:
    """Show the gallery's kernels, with their default shapes.

    Example: tickpack vliw list
    """
    from tickpack.vliw import gallery

    entries = []
    for name, kernel in gallery.kernels().items():
        description = (kernel.__doc__ or "").partition("\n")[0]
        buffers = {buffer: role.value for buffer, role in kernel.roles.items()}
        entry = {"name": name, "description": description, "hand_laid_out": kernel.hand_laid_out}
        entries.append(entry | {"shape": kernel.defaults, "buffers": buffers})
        if not as_json:
            print(f"{title(name, kernel.defaults, kernel.hand_laid_out)}\n    {description}")
    if as_json:
        print_json(entries)
