"""`python -m fastml`: prepares and inspects the kernel cache."""

import argparse

from fastml._cli.targets import LEVELS, Target


def main() -> None:
    """Run the command on the command line."""
    parser = argparse.ArgumentParser(prog="python -m fastml", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("info", help="print versions, threads, vector instructions and the cache")
    compiling = commands.add_parser("compile", help="fill the kernel cache ahead of time")
    compiling.add_argument("families", nargs="*", help="modules such as svm or tree (default: all)")
    compiling.add_argument(
        "--cpu",
        help=f"the deployment's CPU: {', '.join(LEVELS)}, or the description that "
        "'python -m fastml info' prints there (default: this machine's)",
    )
    arguments = parser.parse_args()

    if arguments.command == "info":
        from fastml._cli.info import report

        print(report())
        return
    from fastml._cli.compile import compile_for

    try:
        print(compile_for(Target.parse(arguments.cpu), arguments.families))
    except (OSError, ValueError) as error:
        parser.exit(1, f"{error}\n")


if __name__ == "__main__":
    main()
