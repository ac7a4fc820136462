name: isic2018
title: ISIC 2018 Task 3 (HAM10000)
modality: dermoscopy
layout: isic2018
classes:
  - {code: NV, name: Melanocytic nevus}
  - {code: MEL, name: Melanoma}
  - {code: BKL, name: Benign keratosis}
  - {code: BCC, name: Basal cell carcinoma}
  - {code: AKIEC, name: Actinic keratosis / intraepithelial carcinoma}
  - {code: VASC, name: Vascular lesion}
  - {code: DF, name: Dermatofibroma}
questions:
  - {code: malignant, name: Malignant or pre-malignant, positive: [MEL, BCC, AKIEC]}
group_noun: lesion
metadata: [sex, age, site, dx_type, collection]
plain_names:
  sex: Sex
  age: Age
  site: Body site
  dx_type:
    name: How the diagnosis was confirmed
    values: {histo: Histopathology, follow_up: Follow-up, consensus: Expert consensus, confocal: Confocal microscopy}
  collection:
    name: Source
    values:
      rosendahl: Queensland practice
      vidir_modern: Vienna, digital dermatoscope
      vidir_molemax: Vienna, MoleMax system
      vienna_dias: Vienna, scanned slides
licence: CC BY-NC 4.0, ViDIR Group, Medical University of Vienna
citation: >-
  Tschandl P, Rosendahl C, Kittler H. The HAM10000 dataset, a large collection of multi-source dermatoscopic images of
  common pigmented skin lesions. Scientific Data, 2018. arXiv:1803.10417
access: "To get the data, run 'medlt download isic2018'."
recipe:
  augment: {flip: all, rotate: 180}
