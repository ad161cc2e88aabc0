import sys
from pathlib import Path

SEEDS = [
    b"multipart/form-data; boundary=b\n--b\r\nContent-Disposition: form-data; name=api_key\r\n\r\n"
    b'\r\n--b\r\nContent-Disposition: form-data; name="image"; filename="image"\r\n\r\n\xff\xd8'
    b"\r\n--b--\r\n",
    b'multipart/form-data; charset=utf-8; boundary="a b"\npreamble\r\n--a b \r\nContent-Type: x\r\n'
    b'content-disposition: form-data; filename="\\";name=x"; name="image"\r\n\r\n--a\r\n--a b--',
]
for index, seed in enumerate(SEEDS):
    (Path(sys.argv[1]) / str(index)).write_bytes(seed)
