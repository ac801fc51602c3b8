import sys

# Where a package's name is not that of its module.
_PACKAGES = {"PIL": "pillow", "lzf": "python-neo-lzf", "pyvips": "'pyvips[binary]'"}


def main() -> None:
    """The `zono` command. An installation may have left its packages out."""
    try:
        from zono import cli

        cli.main()
    except ModuleNotFoundError as error:
        module = str(error.name).partition(".")[0]
        sys.exit(f"zono: a package is missing: pip install {_PACKAGES.get(module, module)}")


if __name__ == "__main__":
    main()
