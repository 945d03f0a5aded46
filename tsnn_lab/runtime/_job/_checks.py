def with_checks(code: str) -> str:
    return code
