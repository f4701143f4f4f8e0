"""No secret is stored or printed, and no other text is harmed."""

import pytest
from support.datasets import stored_bytes
from support.jobs import write_without_ray
from support.stores import answering

import vidray
from vidray.cli import main
from vidray.redaction import public_options, without_secrets


@pytest.mark.parametrize(
    ("given", "public"),
    [
        ("s3://KEY:HIDDEN@bucket/a.jpg", "s3://bucket/a.jpg"),
        ("s3://KEY:HID/DEN+x@bucket/a.jpg", "s3://bucket/a.jpg"),
        ("ftp://me:HID@DEN@host/a@2x.jpg", "ftp://host/a@2x.jpg"),
        ("https://HIDDEN@host/a.jpg", "https://host/a.jpg"),
        ("redis://:HIDDEN@host:6379", "redis://host:6379"),
        ("zip://a.jpg::https://me:HIDDEN@host/a.zip", "zip://a.jpg::https://host/a.zip"),
        *((f"https://h/a?{name}=HIDDEN", "https://h/a") for name in ("hmac", "__token__", "auth", "jwt", "apiKey")),
        ("https://h/a?hdnts=exp=1~hmac=HIDDEN&w=100", "https://h/a?w=100"),
        ("https://h/a?v=1&X-Amz-Date=2026&X-Amz-Signature=HIDDEN#t=3", "https://h/a?v=1#t=3"),
        ("https://h/a?next=https%3A%2F%2Fh%2Fb%3Ftoken%3DHIDDEN", "https://h/a"),
        ("https://h/a#access_token=HIDDEN", "https://h/a"),
        ("jdbc:sqlserver://h;user=me;password=HIDDEN;db=x", "jdbc:sqlserver://h;user=me;db=x"),
        ("see (https://h/a?sig=HIDDEN), then go", "see (https://h/a), then go"),
    ],
)
def test_secrets_are_cut_out_of_addresses(given, public):
    assert without_secrets(given) == public
    assert without_secrets({"deep": [given]}) == {"deep": [public]}


@pytest.mark.parametrize(
    "text",
    [
        "see http://h/p?monkey=1&page=2, then go",
        "https://h/watch?v=abc&design=1&author=me&keyframes=3&expires=never",
        "https://h:8080/@someone and mail me@host: the key=value pair",
        "ssh://git@host/repo abfs://container@account/a.mp4 http://[::1]:80/a@b",
    ],
)
def test_other_text_stays_as_typed(text):
    assert without_secrets(text) == text


def test_options_lose_only_their_secrets():
    given = {
        "max_new_tokens": 5,
        "hf_token": "HIDDEN",
        "endpoint": "https://me:HIDDEN@host/v1?api_key=HIDDEN&model=big",
        "headers": {"Authorization": "Bearer HIDDEN", "X-Api-Key": "HIDDEN", "Accept": "text/plain"},
        "pairs": [["Cookie", "HIDDEN"]],
        "line": "Authorization: Bearer HIDDEN",
        "dsn": "host=h password=HIDDEN dbname=x",
    }
    assert public_options(given) == {
        "max_new_tokens": 5,
        "endpoint": "https://host/v1?model=big",
        "headers": {"Accept": "text/plain"},
        "pairs": [["Cookie", "***"]],
        "line": "Authorization: ***",
        "dsn": "host=h password=*** dbname=x",
    }


class Client:
    def __init__(self, fails=False, **options):
        if fails:
            raise ValueError(f"refused {options}, and the password {options['db'].split(':')[2].split('@')[0]}")

    def __call__(self, batch):
        return {"one": [1] * len(batch)}


def test_a_models_secrets_reach_no_file_and_no_message(folder, tmp_path, capsys):
    secrets = {"db": "postgresql://me:HIDDEN1@host", "headers": {"Authorization": "Bearer HIDDEN2"}}
    options = {"size": 8, "model": Client}
    dataset = write_without_ray(folder / "cat", tmp_path / "out", model_option=secrets, **options)
    assert main(["info", str(tmp_path / "out")]) == 0
    assert "HIDDEN" not in capsys.readouterr().out + dataset._repr_html_()
    assert b"HIDDEN" not in stored_bytes(tmp_path)
    with pytest.raises(vidray.JobError, match="refused") as failure:
        write_without_ray(folder / "cat", tmp_path / "other", model_option=secrets | {"fails": True}, **options)
    assert "HIDDEN" not in str(failure.value)


def test_a_column_that_signs_an_address_is_not_kept(folder, tmp_path):
    (tmp_path / "list.csv").write_text("id,ticket,width\n1,HIDDEN,1\n")
    with answering(lambda path: (200, (folder / "cat/0.mp4").read_bytes() * ("HIDDEN" in path))) as web:
        template = web + "/{id}.mp4?w={width}&hdnts=exp=1~hmac={ticket}"
        dataset = write_without_ray(tmp_path / "list.csv", tmp_path / "out", size=8, path_template=template)
    assert dataset[0].extra == {"id": "1", "ticket": None, "width": "1"}
    assert b"HIDDEN" not in stored_bytes(tmp_path / "out")


@pytest.mark.parametrize(
    ("address", "source"),
    [
        ("abfs://box@host/a b.mp4?sv=1&sig=HIDDEN", "abfs://box@host/a b.mp4"),
        ("ftp://me:HID/DEN@host/a.mp4", "ftp://host/a.mp4"),
        ("https://me:HID/DEN@host/a.mp4?id=1", "https://host/a.mp4"),
        ("tar://12:00@hall.mp4::s3://KEY:HIDDEN@bucket/a.tar", "tar://12:00@hall.mp4::s3://bucket/a.tar"),
        ("s3://bucket/12:00@hall.mp4", "s3://bucket/12:00@hall.mp4"),
    ],
)
def test_a_source_loses_its_secrets_and_nothing_else(address, source, read):
    assert read("list.csv", f"path\n{address}\n")[0]["source"] == source


def test_only_columns_that_are_named_as_secrets_are_left_out(read):
    (row,) = read("list.csv", "path,API_Key,password,key,token,session_id\na.mp4,HIDDEN,HIDDEN,k,t,s\n")
    assert row["extra"] == {"key": "k", "token": "t", "session_id": "s"}
    assert [note.split()[2] for note in read.inputs.notes] == ["api_key", "password"]
