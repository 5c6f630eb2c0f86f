"""Small copies of the published corpora's layouts. Every name in them is invented."""

import hashlib

import openpyxl


def files(root, *names):
    """Readers decode no audio, so each file needs only bytes of its own."""
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(hashlib.sha256(name.encode()).digest())
    return root


def text(path, *lines, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes("\n".join([*lines, ""]).encode(encoding))
    return path


def workbook(path, sheets, merged=()):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
        for cells in merged:
            sheet.merge_cells(cells)
    book.save(path)
    return path


def ah(root):
    files(root, "HC_AH/HC_AH/AH_001A_AB-12.wav", "PD_AH/AH_123456789-CD-34.wav")
    files(root, "HC_AH/__MACOSX/HC_AH/._AH_001A_AB-12.wav", "PD_AH/._AH_123456789-CD-34.wav")
    rows = [["AH_001A_AB-12", "HC", 43, "M"], ["AH_123456789-CD-34", "PwPD", 71.5, "F"]]
    header = ["Sample ID", "Label", "Age", "Sex"]
    workbook(root / "Demographics_age_sex.xlsx", {"Sheet1": [header, *rows]})
    return root


def ipvs(root):
    root = root / "Italian Parkinson's Voice and speech"
    young, elderly = root / "15 Young Healthy Control", root / "22 Elderly Healthy Control"
    patients = root / "28 People with Parkinson's disease"
    files(young, "Zelinda Q/B1ZQEULAIS94M100120171015.wav", "Ortensio/PR11OXRT94M100120171120.wav")
    rows = [["Young controls"], ["name", "surname", "sex", "age"], ["Zelinda ", "Q*", "F ", "24*"]]
    workbook(young / "15 YHC.xlsx", {"Foglio1": [*rows, ["Ortensio", "X", "M", 29], [], ["mean"]]})
    files(
        elderly, "QUIRINO Z/VA1QZUI RIN49M2303171030.wav", "QUIRINO Z/D1QZUI_RI49M2303171031..wav"
    )
    files(
        patients,
        "1-5/Quirino Z/VA1QZUAIMRP52M260120171111.wav",
        "1-5/Quirino Z/VE2QZUAIMRP52M260120171112.wav",
        "1-5/Quirino Z/FB1QZUAIMRP25M260120171113.wav",  # a mistyped year
        "17-28/Quirino Z/VA1QZUAIMRP52M1511161600.wav",  # the same man, earlier
        "6-10/Quirino Z/B2QZUEIBRA41M100220171200.wav",  # another man
    )
    return root


def mdvr_kcl(root):
    return files(
        root / "26-29_09_2017_KCL",
        "ReadText/HC/ID22_hc_0_0_0.wav",
        "ReadText/PD/ID18_pd_4_3_2.wav",
        "SpontaneousDialogue/HC/ID22hc_0_0_0.wav",
    )


def neurovoz(root):
    names = ["HC_A1_0007", "HC_PAN_VINO_0007", "PD_PATAKA_0007", "PD_FREE_0007", "PD_U3_0112"]
    files(
        root, *(f"data/audios/{name}.wav" for name in names), "data/transcriptions/HC_A1_0007.wav"
    )
    header = "ID,Group,Sex ,Age,Audio,Diagnosis "
    hc = ["7,HC,,,data/audios/HC_A1_0007.wav,", "7,HC,0.0,61.0,data/audios/HC_PAN_VINO_0007.wav,"]
    pd = ["7,PD,1.0,74.0,data/audios/PD_ESPONTANEA_0007.wav,x", "112,PD,,,data/audios/x.wav,x"]
    text(root / "data/metadata/metadata_hc.csv", header, *hc)
    text(root / "data/metadata/metadata_pd.csv", header, *pd)
    return root


def ewa_db(root):
    root = root / "S0489"
    people = [
        "007 Healthy female 66 True True False",
        "p1 Parkinson male 1951 True True True",
        "both Alzheimer-Parkinson male 80 True True False",
        "out Parkinson male 70 False True False",
        "shy Healthy male 70 True False False",
    ]
    listed = [
        '007 Healthy True big3 dom,"pes" ./Healthy/007//picture/big3.wav',
        "007 Healthy True pes pes ./Healthy/007//naming/pes.wav",
        "007 Healthy True oko oko <not-available>",
        "p1 Parkinson True vokal á ./Parkinson/p1//phonation/vokal.wav",
        'p1 Parkinson True pataka pa" ./Parkinson/p1//pataka/pataka.wav',
        "both Alzheimer-Parkinson True vokal a ./Alzheimer-Parkinson/both//phonation/vokal.wav",
        "out Parkinson False vokal a ./Parkinson/out//phonation/vokal.wav",
        "shy Healthy True vokal a <not-available>",
    ]
    tables = {
        "SPEAKERS.TSV": [
            "SPEAKER_CODE DIAGNOSIS SEX AGE INCLUSIVE_CRITERIA PUBLISH_AGREEMENT LOW_QUALITY",
            *people,
        ],
        "FILES.TSV": ["SPEAKER_CODE DIAGNOSIS INCLUSIVE_CRITERIA PICTURE TEXT AUDIOFILE", *listed],
    }
    for name, lines in tables.items():
        text(root / name, *(line.replace(" ", "\t") for line in lines))
    return files(root, *(line.split()[-1] for line in listed if line.endswith(".wav")))


def pc_gita(root):
    root = files(
        root / "PC-GITA_per_task_44100Hz",
        "Vowels/Control/A/AVPEPUDEAC0001a1.wav",
        "Vowels/Control/A/AVPEPUDEAC0001a2.wav",
        "modulated vowels/pd/E/AVPEPUDEA0001_e.wav",
        "DDK_analysis/pataka/sin normalizar/PD/AVPEPUDEA0001_pataka.wav",
        "DDK_analysis/pataka/normalizado/PD/AVPEPUDEA0001_pataka.wav",
        "read text/ayerfuialmedico/non-normalized/hc/AVPEPUDEAC0001_readtext.wav",
        "read text/ayerfuialmedico/hc/AVPEPUDEAC0001_readtext.wav",
        "Monologue/normalized/pd/AVPEPUDEA0001-Monologo-NR.wav",
    )
    header = ["RECODING ORIGINAL NAME ", "UPDRS", "H/Y", " SEX", "AGE"]
    rows = [["AVPEPUDEA0001 ", 28, 2, "M", 64], ["AVPEPUDEAC0001", None, None, "F", 59]]
    sheets = {"PD": [header, rows[0]], "PD+HC": [header, *rows]}
    workbook(root / "Copia de PCGITA_metadata.xlsx", sheets)
    return root


def svd(root):
    header = "AufnahmeID,AufnahmeTyp,AufnahmeDatum,SprecherID,Geburtsdatum,Geschlecht,Pathologien"
    text(root / "healthy/overview.csv", header, "12,n,1998-03-01,900,1960-03-02,w,")
    files(root / "healthy/12", "vowels/12-a_n.nsp", "vowels/12-a_n-egg.nsp", "vowels/12-iau.nsp")
    files(root / "healthy/12", "sentences/12-phrase.nsp", "sentences/12-phrase-egg.nsp")
    for diagnosis in ("Dysphonie", "Laryngitis"):
        row = '40,p,02.03.2000,900,02.03.1960,w,"Dysphonie, Laryngitis"'
        text(root / diagnosis / "overview.csv", header, row)
        files(root / diagnosis, "40-u_lhl.wav")
    return root
