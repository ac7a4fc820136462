"""Builders of synthetic datasets that lie on disk exactly as the real downloads do, quirks included.

Each returns the truth: every image id that should be used, with its class code. All pictures differ from each other,
and a class shows as brightness, so a few epochs can learn it.
"""

import shutil
import zlib
from itertools import count
from pathlib import Path

import numpy as np
import openpyxl
from PIL import Image

from medlt.data.sources.loading import load_manifest
from medlt.recipe.data_settings import DataSettings

ISIC_COUNTS = {"NV": 24, "MEL": 12, "BKL": 10, "BCC": 8, "AKIEC": 8, "VASC": 6, "DF": 6}
ISIC_COLUMNS = ["MEL", "NV", "BCC", "AKIEC", "BKL", "DF", "VASC"]
APTOS_COUNTS = {"No_DR": 20, "Mild": 8, "Moderate": 12, "Severe": 6, "Proliferative": 6}
APTOS_ODD_IDS = ["000c1434d8d7", "012345678901", "123456e78901", "00000000e123"]
OCTA_COUNTS = {
    "6mm": {"NORMAL": 6, "OTHERS": 6, "DR": 3, "AMD": 3, "CNV": 3, "CSC": 5, "RVO": 5},
    "3mm": {"NORMAL": 8, "DR": 4, "AMD": 3, "CNV": 3},
}
OCTA_PROJECTIONS = [f"{scan}({layer})" for scan in ("OCT", "OCTA") for layer in ("FULL", "ILM_OPL", "OPL_BM")]


def save_picture(path, level=0, seed=None, size=(24, 32), mode="RGB", fundus=False):
    """Noise around a brightness set by `level`. The seed is by default the file's name."""
    random = np.random.default_rng(zlib.crc32(str(seed or path.name).encode()))
    pixels = random.normal(60 + 22 * (level % 8), 18, (*size, 3)).clip(0, 255).astype(np.uint8)
    if fundus:
        rows, columns = np.indices(size) - (np.array(size)[:, None, None] - 1) / 2
        pixels[np.hypot(rows, columns) > min(size) / 2 - 1] = 0
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).convert(mode).save(path)


def write_table(path, rows, separator=",", newline="\n"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes("".join(separator.join(map(str, row)) + newline for row in rows).encode())
    return path


def write_workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    path.parent.mkdir(parents=True, exist_ok=True)
    book.save(path)
    return path


def isic_cases(first=24306, counts=ISIC_COUNTS):
    """`(image, code, lesion)`. A third of the lesions have two images."""
    numbers = count(first)
    return [
        (f"ISIC_{number:07}", code, f"HAM_{number - (position % 4 == 1):07}")
        for code, images in counts.items()
        for position, number in zip(range(images), numbers, strict=False)
    ]


def _isic_pictures(folder, cases):
    for image, code, _ in cases:
        save_picture(folder / f"{image}.jpg", list(ISIC_COUNTS).index(code))


def _ham_rows(cases, extra_header=(), extra=()):
    header = ["lesion_id", "image_id", "dx", "dx_type", "age", "sex", "localization", *extra_header]
    return [header] + [
        [lesion, image, code.lower(), "histo", *(_person(lesion) if position else ("", "unknown", "unknown")), *extra]
        for position, (image, code, lesion) in enumerate(cases)
    ]


def _person(lesion):
    number = int(lesion[4:])
    return (
        f"{30 + 5 * (number % 10)}.0",
        ("male", "female")[number % 2],
        ("back", "face", "lower extremity")[number % 3],
    )


def _truth(cases):
    return {image: code for image, code, _ in cases}


def make_isic_challenge(folder, groupings=True, official=False, nested=False):
    """With `official`, also the validation set, which is never used, and the test set."""
    parts = {"Training": isic_cases()}
    if official:
        parts["Validation"] = isic_cases(34321, {"NV": 3, "DF": 1})
        parts["Test"] = isic_cases(34524, dict.fromkeys(ISIC_COUNTS, 2))
    for part, cases in parts.items():
        images, labels = (f"ISIC2018_Task3_{part}_{kind}" for kind in ("Input", "GroundTruth"))
        _isic_pictures(folder / images / (images if nested else ""), cases)
        (folder / images / "LICENSE.txt").write_text("Synthetic pictures.\n")
        rows = [[image, *(float(code == column) for column in ISIC_COLUMNS)] for image, code, _ in cases]
        write_table(
            folder / ("" if nested else labels) / f"{labels}.csv", [["image", *ISIC_COLUMNS], *rows], newline="\r\n"
        )
    if groupings:
        rows = [["image", "lesion_id", "diagnosis_confirm_type"]]
        rows += [[image, lesion, "histopathology"] for image, _, lesion in parts["Training"]]
        write_table(folder / "ISIC2018_Task3_Training_LesionGroupings.csv", rows)
    write_table(folder / "__MACOSX" / "._ISIC2018_Task3_Training_GroundTruth.csv", [["\0\5\26\7"]])
    write_table(folder / "ISIC2018_Task3_Training_Input" / "._ISIC_0024306.jpg", [["\0\5\26\7"]])
    return _truth(parts["Training"] + parts.get("Test", []))


def make_isic_kaggle(folder):
    cases = isic_cases()
    for part in (1, 2):
        _isic_pictures(folder / f"HAM10000_images_part_{part}", cases[part - 1 :: 2])
        if not (again := folder / f"ham10000_images_part_{part}").exists():  # it does where case is ignored
            shutil.copytree(folder / f"HAM10000_images_part_{part}", again)
    write_table(folder / "HAM10000_metadata.csv", _ham_rows(cases))
    write_table(folder / "hmnist_8_8_L.csv", [["pixel0000", "pixel0001", "label"], [172, 182, 2]])
    return _truth(cases)


def make_isic_dataverse(folder, table="HAM10000_metadata"):
    """The test table lists ISIC_0035068, which has no image."""
    cases, test = isic_cases(), isic_cases(34524, dict.fromkeys(ISIC_COUNTS, 2))
    _isic_pictures(folder, cases)
    _isic_pictures(folder / "ISIC2018_Task3_Test_Images", test)
    for image, _, _ in cases[:5]:
        save_picture(folder / "HAM10000_segmentations_lesion_tschandl" / f"{image}_segmentation.png", mode="L")
    save_picture(folder / f"{cases[0][0]}_segmentation.png", mode="L")
    write_table(
        folder / table, _ham_rows(cases, ["dataset"], ["vidir_modern"]), "\t" if table.endswith(".tab") else ","
    )
    listed = [*test, ("ISIC_0035068", "NV", "HAM_0035068")]
    write_table(folder / "ISIC2018_Task3_Test_GroundTruth.csv", _ham_rows(listed, ["dataset"], ["external"]))
    return _truth(cases + test)


def _make_aptos(folder, place, duplicates):
    codes = [code for code, images in APTOS_COUNTS.items() for _ in range(images)]
    random = np.random.default_rng(0)
    ids = APTOS_ODD_IDS + [random.bytes(6).hex() for _ in codes[len(APTOS_ODD_IDS) :]]
    truth = dict(zip(ids, codes, strict=True))
    grades = {code: grade for grade, code in enumerate(APTOS_COUNTS)}
    for position, (name, code) in enumerate(truth.items()):
        save_picture(place(name, code), grades[code], size=(32, 36 + 4 * (position % 4)), fundus=True)
    if duplicates:
        for original, copy in ((4, 5), (6, 20)):
            shutil.copy(place(ids[original], codes[original]), place(ids[copy], codes[copy]))
    write_table(
        folder / "train.csv", [["id_code", "diagnosis"], *([name, grades[code]] for name, code in truth.items())]
    )
    return truth


def make_aptos_kaggle(folder, duplicates=True):
    """With `duplicates`, two pairs of images are identical, and one pair has conflicting grades."""
    unlabelled = [f"ffff0000000{number}" for number in range(3)]
    for name in unlabelled:
        save_picture(folder / "test_images" / f"{name}.png", fundus=True)
    write_table(folder / "test.csv", [["id_code"], *([name] for name in unlabelled)])
    write_table(folder / "sample_submission.csv", [["id_code", "diagnosis"], *([name, 0] for name in unlabelled)])
    return _make_aptos(folder, lambda name, _: folder / "train_images" / f"{name}.png", duplicates)


def make_aptos_resized(folder, duplicates=True):
    def place(name, code):
        return folder / "colored_images" / code.replace("Proliferative", "Proliferate_DR") / f"{name}.png"

    return _make_aptos(folder, place, duplicates)


def make_octa500(
    folder, subsets=("6mm", "3mm"), projections=OCTA_PROJECTIONS, volumes=(), old_release=False, slices=12
):
    """`volumes` may hold `OCT` and `OCTA`."""
    truth = {}
    for subset in subsets:
        name = f"OCTA_{subset[0]}M" if old_release else f"OCTA_{subset}"
        home = folder / name if old_release else folder / f"{name}_part{8 if subset == '6mm' else 3}" / name
        side = 24 if subset == "6mm" else 18
        codes = [code for code, subjects in OCTA_COUNTS[subset].items() for _ in range(subjects)]
        rows = [["ID", "Sex", "OS/OD", "Age", "Disease", None]]
        for subject, code in enumerate(codes, 10001 if subset == "6mm" else 10301):
            truth[str(subject)], level = code, list(OCTA_COUNTS["6mm"]).index(code)
            rows.append([subject, "MF"[subject % 2], ("OD", "OS")[subject % 3 == 0], 20 + subject % 60, code, None])
            for projection in projections:
                path = home / ("ProjectionMaps" if old_release else "Projection Maps") / projection / f"{subject}.bmp"
                save_picture(path, level, f"{projection}{subject}", (side, side), "L")
            masks = home / "GroundTruth" if old_release else folder / "Label" / "GT_LargeVessel"
            save_picture(masks / f"{subject}.bmp", size=(side, side), mode="1")
            for scan in volumes:
                stack = home / f"{name}_{scan}" if old_release else folder / f"{name}_part1" / name / scan
                for number in range(1, slices + 1):
                    path = stack / str(subject) / f"{number}.bmp"
                    save_picture(path, level, f"{scan}{subject}-{number}", (32, side), "L")
        write_workbook(home / "Text labels.xlsx", Sheet1=rows + [[None] * 6] * 103)
    return truth


def make_class_folders(folder, counts=None, splits=("",)):
    """`splits` names the folders above the classes, such as `("train", "test")`."""
    truth = {}
    for split in splits:
        for level, (code, images) in enumerate((counts or {"benign": 16, "malignant": 8}).items()):
            for number in range(images):
                name = f"{split}/{code}/{number:03}".lstrip("/")
                save_picture(folder / f"{name}.png", level, name)
                truth[name] = code
    return truth


def make_label_table(folder, counts=None):
    """`labels.csv` with `image,label,patient,sex,age`, and the pictures in `images`. A patient has two images."""
    codes = [code for code, images in (counts or {"benign": 16, "malignant": 8}).items() for _ in range(images)]
    truth = {f"{number:03}": code for number, code in enumerate(codes)}
    rows = [["image", "label", "patient", "sex", "age"]]
    for number, (name, code) in enumerate(truth.items()):
        save_picture(folder / "images" / f"{name}.png", list(dict.fromkeys(codes)).index(code))
        rows.append([f"{name}.png", code, f"P{number // 2:02}", "FM"[number // 2 % 2], 30 + number // 2])
    write_table(folder / "labels.csv", rows)
    return truth


def load(dataset, data=None, **settings):
    return load_manifest(dataset, data, DataSettings(**settings))


def labels_of(manifest):
    return dict(zip(manifest.rows["id"], manifest.rows["label"], strict=True))


def files_of(manifest):
    return [Path(path) for source in manifest.rows["source"] for path in source.paths]


def findings_of(manifest):
    return {finding.kind: finding for finding in manifest.notices}


def edit(path, old, new):
    text = path.read_text(encoding="utf-8")
    assert old in text
    path.write_text(text.replace(old, new), encoding="utf-8")


def make_table(folder, header, rows, name="labels.csv", images=""):
    """A table, with a picture in `images` for the first cell of each row."""
    for row in rows:
        save_picture(folder / images / row[0], seed=f"{images}/{row[0]}")
    return write_table(folder / name, [[header], *rows])


def make_idrid(folder):
    """A folder and a table for each part, with the same file names in both."""
    truth = {}
    for part, name, images, padding in (("train", "a. Training", 20, ",,,"), ("test", "b. Testing", 10, "")):
        rows = [["Image name,Retinopathy grade,Risk of macular edema " + padding]]
        for number in range(1, images + 1):
            grade, image = (number + (part == "test")) % 5, f"IDRiD_{number:03}"
            path = folder / "1. Original Images" / f"{name} Set" / f"{image}.jpg"
            save_picture(path, grade, f"{part}{number}", fundus=True)
            rows.append([image, grade, f"{number % 3}{padding}"])
            truth[f"{part}/{image}"] = str(grade)
        table = f"{name[:3]}IDRiD_Disease Grading_{name[3:]} Labels.csv"
        write_table(folder / "2. Groundtruths" / table, rows, newline="\r\n")
    return truth
