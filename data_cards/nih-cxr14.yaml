name: nih-cxr14
title: NIH ChestX-ray14
modality: chest radiography
layout: nih-cxr14
task: multi-label
mined_labels: true
columns: {image: Image Index, label: Finding Labels, group: Patient ID}
classes:
  - Infiltration
  - {code: Effusion, name: Pleural effusion}
  - Atelectasis
  - Nodule
  - Mass
  - Pneumothorax
  - Consolidation
  - {code: Pleural_Thickening, name: Pleural thickening}
  - Cardiomegaly
  - Emphysema
  - {code: Edema, name: Pulmonary oedema}
  - Fibrosis
  - Pneumonia
  - Hernia
group_noun: patient
metadata: [sex, age, view]
plain_names:
  sex: {name: Sex, values: {F: female, M: male}}
  age: Age
  view: {name: View, values: {PA: posteroanterior (PA), AP: anteroposterior (AP)}}
licence: Provided by the NIH Clinical Center for unrestricted use, at https://nihcc.app.box.com/v/ChestXray-NIHCC
citation: >-
  Wang X, Peng Y, Lu L, Lu Z, Bagheri M, Summers RM. ChestX-ray8: hospital-scale chest X-ray database and benchmarks on
  weakly-supervised classification and localization of common thorax diseases. CVPR, 2017
access: To get the data, download it from https://nihcc.app.box.com/v/ChestXray-NIHCC and unpack the images.
recipe:
  augment: {flip: none}  # the heart is on the left
