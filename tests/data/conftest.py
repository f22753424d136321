import pytest


@pytest.fixture
def saved(tmp_path):
    def save(content, name="p.csv", encoding="utf-8"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content.encode(encoding))
        return tmp_path / name

    return save
