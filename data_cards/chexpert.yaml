name: chexpert
title: CheXpert
modality: chest radiography
layout: chexpert
task: multi-label
mined_labels: true
columns: {image: Path}
classes:
  - {code: Support_Devices, name: Support devices}
  - {code: Lung_Opacity, name: Lung opacity, aliases: [Airspace Opacity]}
  - {code: Effusion, name: Pleural effusion}
  - {code: Edema, name: Pulmonary oedema}
  - Atelectasis
  - Cardiomegaly
  - Pneumothorax
  - Consolidation
  - {code: Enlarged_Cardiomediastinum, name: Enlarged cardiomediastinum}
  - {code: Lung_Lesion, name: Lung lesion}
  - Fracture
  - Pneumonia
  - {code: Pleural_Other, name: Other pleural disease, aliases: [Pleural Other]}
group_noun: patient
metadata: [sex, age, direction, view]
plain_names:
  sex: Sex
  age: Age
  direction: Frontal or lateral
  view: {name: View, values: {PA: posteroanterior (PA), AP: anteroposterior (AP)}}
licence: Stanford's research use agreement, accepted with the download
citation: >-
  Irvin J, Rajpurkar P, et al. CheXpert: a large chest radiograph dataset with uncertainty labels and expert comparison.
  AAAI, 2019
access: To get the data, see https://stanfordmlgroup.github.io/competitions/chexpert/ and accept its agreement.
recipe:
  data: {group_pattern: '(patient\d+)', unmentioned: negative}
  augment: {flip: none}  # the heart is on the left
